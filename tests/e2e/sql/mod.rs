//! The `query` and `sales` toolsets, on both engines.

mod guards;
mod limits;
mod lineage;
mod reading;
mod sales;
mod sources;

use crate::support::{Database, Engine, Shop};

/// In every hidden value.
const SECRET: &str = "ZANZIBAR";

async fn shop(engine: Engine, more_settings: &str) -> Shop {
    let own = if engine == Engine::Sqlite {
        include_str!("shop_sqlite.sql")
    } else {
        include_str!("shop_postgres.sql")
    };
    let database = Database::new(engine, &[include_str!("shop.sql"), own].concat()).await;
    let settings = "tables = ['Customers', 'orders', 'kinds', 'all_of_customers', 'order_totals', 'paid_staff', 'billing.cards']\n\
        hide_columns = ['customers.SSN'";
    let more_hidden = if engine == Engine::Postgres { ", 'billing.cards.pan'" } else { "" };
    Shop::on(database, &format!("{settings}{more_hidden}]\n{more_settings}")).await
}
