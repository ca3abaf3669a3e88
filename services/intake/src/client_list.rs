//! Reads a client list as offices really save it.

use chancery_paper::read::table::{self, Row};
use chancery_proto::directory::{Client, ClientRow};
use chancery_runtime::{Error, Result, text::fold};

pub const LARGEST_FILE: usize = 50 << 20;
/// A title and notes may stand above the headings.
const ROWS_SEARCHED: usize = 30;

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Name,
    Aliases,
    TaxId,
    Address,
    Accounts,
    Contacts,
    /// A name, an e-mail address or a number of the one contact in a row.
    ContactPart,
    Team,
}

/// In order of preference, without spaces or punctuation.
const HEADINGS: [(Column, &str); 8] = [
    (
        Column::Name,
        "clientname client customername companyname legalname businessname name customer company organisation organization firma mandant nom naam nombre",
    ),
    (
        Column::Aliases,
        "aliases alias aka alsoknownas othernames tradingname tradingas tradename dba",
    ),
    (
        Column::TaxId,
        "taxid taxidnumber taxnumber taxno tin ein ssn einssn ssnein vat vatid vatnumber vatno utr ustid ustidnr steuernummer",
    ),
    (
        Column::Address,
        "address streetaddress street address1 addressline1 address2 addressline2 city town state county postcode postalcode zip zipcode country adresse anschrift",
    ),
    (Column::Accounts, "accounts account accountnumber accountno bankaccount iban"),
    (Column::Contacts, "contacts"),
    (
        Column::ContactPart,
        "contact contactname contactperson email emailaddress contactemail phone phonenumber telephone tel mobile contactphone",
    ),
    (Column::Team, "team teammembers assignedto assistants staff"),
];

/// The column that a heading means, and how far down its list it is.
fn meaning(heading: &str) -> Option<(Column, usize)> {
    let heading = fold(heading).replace(|it: char| !it.is_alphanumeric(), "");
    HEADINGS.iter().find_map(|(column, names)| {
        Some((*column, names.split(' ').position(|name| name == heading)?))
    })
}

fn is_name(heading: &str) -> bool {
    matches!(meaning(heading), Some((Column::Name, _)))
}

/// The rows, and the headings that mean nothing here.
pub fn read(bytes: &[u8]) -> Result<(Vec<ClientRow>, Vec<String>)> {
    let tables = tables_in(bytes)?;
    let Some([(_, headings), rows @ ..]) = best_headed(&tables) else {
        return Err(Error::invalid(
            "No column is headed `name`. Put that above the clients' names.",
        ));
    };
    let columns = columns_of(headings);
    let name_at = columns.iter().position(|column| *column == Some(Column::Name));
    let ignored = headings
        .iter()
        .zip(&columns)
        .filter(|(heading, column)| column.is_none() && !heading.is_empty())
        .map(|(heading, _)| heading.clone())
        .collect();

    let mut clients = Vec::new();
    for (number, cells) in rows {
        if cells.iter().all(String::is_empty) || cells == headings {
            continue;
        }
        if !bytes.starts_with(b"PK") && cells.iter().skip(headings.len()).any(|it| !it.is_empty()) {
            return Err(Error::invalid(format!(
                "Row {number} has more values than there are headings. Put a value with a comma in double quotes."
            )));
        }
        if name_at.and_then(|at| cells.get(at)).is_some_and(|name| name.lines().count() > 2) {
            return Err(Error::invalid(format!(
                "Row {number} has a name of several lines. Check it for an unclosed quote."
            )));
        }
        clients.push(ClientRow { row: *number as i32, client: Some(client_of(&columns, cells)) });
    }
    Ok((clients, ignored))
}

/// Each sheet of a workbook, or each way to split a text.
fn tables_in(bytes: &[u8]) -> Result<Vec<Vec<Row>>> {
    match bytes {
        _ if bytes.len() > LARGEST_FILE => {
            Err(Error::invalid("The list is over the limit of 50 MiB."))
        }
        [b'P', b'K', 3, 4, ..] => {
            let sheets = table::of_workbook(bytes).map_err(|it| Error::invalid(it.0))?;
            Ok(sheets.into_iter().map(|(_, rows)| rows).collect())
        }
        [0xd0, 0xcf, ..] => Err(Error::invalid(
            "This is an old or encrypted Excel file. Save it as .xlsx without a password, or as CSV.",
        )),
        _ => {
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
            if is_malformed || text.contains('\0') {
                return Err(Error::invalid(
                    "The file is not UTF-8 text. In Excel, save it as \"CSV UTF-8\" or as .xlsx.",
                ));
            }
            let separators = table::SEPARATORS.into_iter();
            Ok(separators.map(|separator| table::of_csv(&text, separator).collect()).collect())
        }
    }
}

/// The table whose headings mean the most, from those headings on.
fn best_headed(tables: &[Vec<Row>]) -> Option<&[Row]> {
    let headed = tables
        .iter()
        .flat_map(|rows| (0..rows.len().min(ROWS_SEARCHED)).map(move |at| &rows[at..]))
        .filter(|rows| rows[0].1.iter().any(|it| is_name(it)));
    // A single column splits alike by every separator, and is then all names, with their commas.
    headed.rev().max_by_key(|rows| {
        let (_, headings) = &rows[0];
        (headings.iter().filter_map(|it| meaning(it)).count(), headings.len())
    })
}

/// Of several headings that could mean the name, only the most preferred does.
fn columns_of(headings: &[String]) -> Vec<Option<Column>> {
    let name_at = (0..headings.len())
        .filter(|at| is_name(&headings[*at]))
        .min_by_key(|at| meaning(&headings[*at]).map(|(_, preference)| preference));
    let columns = headings.iter().enumerate().map(|(at, heading)| {
        let (column, _) = meaning(heading)?;
        (column != Column::Name || Some(at) == name_at).then_some(column)
    });
    columns.collect()
}

fn client_of(columns: &[Option<Column>], cells: &[String]) -> Client {
    let values = |wanted| {
        cells
            .iter()
            .zip(columns)
            .filter(move |(cell, column)| {
                **column == Some(wanted)
                    && !["", "-", "n/a", "na", "none", "null"].contains(&&*fold(cell))
            })
            .map(|it| it.0)
    };
    let tidy = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let list = |column, marks: &[char]| {
        values(column)
            .flat_map(|cell| cell.split(marks))
            .map(tidy)
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
    };
    let contact = Some(list(Column::ContactPart, &[]).join(", ")).filter(|it| !it.is_empty());
    Client {
        name: list(Column::Name, &[]).concat(),
        // A comma may be part of a name.
        aliases: list(Column::Aliases, &[';', '|', '\n']),
        tax_id: list(Column::TaxId, &[]).into_iter().next().unwrap_or_default(),
        address: list(Column::Address, &['\n']).join(", "),
        accounts: list(Column::Accounts, &[';', '|', '\n', ',']),
        contacts: list(Column::Contacts, &[';', '|', '\n']).into_iter().chain(contact).collect(),
        team: list(Column::Team, &[';', '|', '\n', ','])
            .into_iter()
            .flat_map(|it| {
                if it.matches('@').count() > 1 {
                    it.split(' ').map(str::to_owned).collect()
                } else {
                    vec![it]
                }
            })
            .collect(),
        ..Client::default()
    }
}
