//! The demo's SQL sources: a shop's sales and a training school's courses, both made up.

use std::path::PathBuf;

use anyhow::Result;
use jiff::{ToSpan, civil::Date};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use rusqlite::{Connection, params};

use crate::folder::Folder;

const SALES_TABLES: &str = "
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, region TEXT NOT NULL, joined_on DATE NOT NULL);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT NOT NULL, price DECIMAL(10,2) NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers,
    product_id INTEGER NOT NULL REFERENCES products, quantity INTEGER NOT NULL,
    amount DECIMAL(10,2) NOT NULL, order_date DATE NOT NULL);
INSERT INTO products (name, category, price) VALUES
    ('Oak desk', 'Furniture', 489.00), ('Task chair', 'Furniture', 219.50), ('Filing cabinet', 'Furniture', 164.90),
    ('Desk lamp', 'Lighting', 42.75), ('Floor lamp', 'Lighting', 88.20), ('Ledger paper', 'Stationery', 6.99),
    ('Fountain pen', 'Stationery', 31.40), ('Archive box', 'Stationery', 4.35);";

const COURSES_TABLES: &str = "
CREATE TABLE courses (id INTEGER PRIMARY KEY, title TEXT NOT NULL, subject TEXT NOT NULL, hours INTEGER NOT NULL, fee DECIMAL(10,2) NOT NULL);
CREATE TABLE students (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT NOT NULL);
CREATE TABLE enrollments (student_id INTEGER NOT NULL REFERENCES students, course_id INTEGER NOT NULL REFERENCES courses,
    enrolled_on DATE NOT NULL, score INTEGER, PRIMARY KEY (student_id, course_id));
INSERT INTO courses (title, subject, hours, fee) VALUES
    ('Bookkeeping basics', 'Accounting', 12, 240), ('Payroll in practice', 'Accounting', 8, 185.50),
    ('Reading a contract', 'Law', 6, 160), ('Data protection', 'Law', 4, 95),
    ('Handling a claim', 'Insurance', 10, 210), ('SQL for analysts', 'Data', 16, 320);";

const PLACES: [&str; 8] =
    ["Alder", "Brook", "Cinder", "Dover", "Elm", "Fenwick", "Garnet", "Heath"];
const TRADES: [&str; 5] = ["Architects", "Dental", "Logistics", "Print", "Surveyors"];
const GIVEN_NAMES: [&str; 8] =
    ["Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana"];
const FAMILY_NAMES: [&str; 6] = ["Ito", "Jansen", "Kowalski", "Lindqvist", "Moreau", "Nwosu"];

fn path(folder: &Folder, source: &str) -> PathBuf {
    folder.path().join("demo").join(format!("{source}.db"))
}

/// The sources are there for every command on a folder that has the files.
pub fn offer(config: &mut chancery_query::Config, folder: &Folder) {
    config.offer_file("sales", &path(folder, "sales"), false);
    config.offer_file("courses", &path(folder, "courses"), true);
}

pub fn create(folder: &Folder, today: Date) -> Result<()> {
    type Fill = fn(&Connection, &mut SmallRng, Date) -> rusqlite::Result<()>;
    let demo = folder.path().join("demo");
    std::fs::create_dir_all(&demo)?;
    for (source, fill) in [("sales", fill_sales as Fill), ("courses", fill_courses)] {
        let draft = tempfile::NamedTempFile::new_in(&demo)?;
        let mut connection = Connection::open(draft.path())?;
        let transaction = connection.transaction()?;
        fill(&transaction, &mut SmallRng::seed_from_u64(1), today)?;
        transaction.commit()?;
        drop(connection);
        draft.persist(path(folder, source))?;
    }
    Ok(())
}

fn days_before(today: Date, days: i32) -> String {
    today.saturating_sub(days.days()).to_string()
}

fn fill_sales(connection: &Connection, random: &mut SmallRng, today: Date) -> rusqlite::Result<()> {
    connection.execute_batch(SALES_TABLES)?;
    for name in PLACES.iter().flat_map(|place| TRADES.map(|trade| format!("{place} {trade}"))) {
        let region = ["North", "South", "East", "West"].choose(random);
        let joined_on = days_before(today, random.random_range(730..1500));
        connection.execute(
            "INSERT INTO customers VALUES (NULL, ?, ?, ?)",
            params![name, region, joined_on],
        )?;
    }
    for days in (0..730).rev() {
        let customer = random.random_range(1..=(PLACES.len() * TRADES.len()) as i64);
        connection.execute(
            "INSERT INTO orders SELECT NULL, ?1, id, ?3, round(price * ?3, 2), ?4 FROM products WHERE id = ?2",
            params![customer, random.random_range(1..=8), random.random_range(1..=12), days_before(today, days)],
        )?;
    }
    Ok(())
}

fn fill_courses(
    connection: &Connection,
    random: &mut SmallRng,
    today: Date,
) -> rusqlite::Result<()> {
    connection.execute_batch(COURSES_TABLES)?;
    for name in
        GIVEN_NAMES.iter().flat_map(|given| FAMILY_NAMES.map(|family| format!("{given} {family}")))
    {
        let city = ["Bristol", "Cardiff", "Glasgow", "Leeds"].choose(random);
        connection.execute("INSERT INTO students VALUES (NULL, ?, ?)", params![name, city])?;
        let student = connection.last_insert_rowid();
        for _ in 0..3 {
            let days = random.random_range(0..365);
            let score = (days > 30).then(|| random.random_range(45..=100));
            connection.execute(
                "INSERT OR IGNORE INTO enrollments VALUES (?, ?, ?, ?)",
                params![student, random.random_range(1..=6), days_before(today, days), score],
            )?;
        }
    }
    Ok(())
}
