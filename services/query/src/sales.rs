//! The sales reports, written for a firm's own tables and run under the same rules as any query.

use std::{fmt::Display, sync::Arc};

use chancery_proto::{
    options::{Scalar, scalar},
    query::{CustomerValue, Engine, RegionRevenue},
};
use chancery_runtime::{Call, Error, Result, paging::Page, settings::list, text::quote};
use rust_decimal::{Decimal, RoundingStrategy};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    catalog::{Catalog, quoted},
    rows::Bounds,
    source::{Query, Source},
};

/// A report reads every order, and its SQL is not the caller's to narrow.
const TIME_FACTOR: u32 = 10;
const LARGEST_RESULT: usize = 3_000_000;

/// Where the reports find things, each as `table.column`.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Mapping {
    pub source: Option<String>,
    amount: String,
    /// 2 if amounts are in cents.
    amount_decimals: u32,
    date: String,
    order_customer: String,
    customer_id: String,
    #[serde(deserialize_with = "list")]
    customer_name: Vec<String>,
    region: String,
    /// A condition on the orders that count.
    filter: Option<String>,
}

impl Default for Mapping {
    fn default() -> Self {
        Self {
            source: None,
            amount: "orders.amount".into(),
            amount_decimals: 0,
            date: "orders.order_date".into(),
            order_customer: "orders.customer_id".into(),
            customer_id: "customers.id".into(),
            customer_name: vec!["customers.name".into()],
            region: "customers.region".into(),
            filter: None,
        }
    }
}

impl Mapping {
    pub fn check(&self, is_source: impl Fn(&str) -> bool) -> Result<()> {
        let problem = if !self.source.as_deref().is_none_or(is_source) {
            "source must name one of query.sources"
        } else if self.amount_decimals > 9 {
            "amount_decimals must be from 0 to 9"
        } else if self.customer_name.is_empty() {
            "customer_name needs a column"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("query.sales.{problem}.")))
    }
}

pub struct Reports<'a> {
    source: &'a Source,
    catalog: Arc<Catalog>,
    mapping: &'a Mapping,
    call: &'a Call,
    page: Page,
}

/// A mapped column, as SQL.
struct Field {
    table: String,
    sql: String,
    kind: String,
    is_key: bool,
}

impl Field {
    fn is_text(&self) -> bool {
        self.kind == "text" || self.kind.starts_with("character")
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.sql)
    }
}

/// A label, a count of orders, and their sum.
type Group = (Option<String>, i64, Decimal);

impl<'a> Reports<'a> {
    pub async fn on(
        source: &'a Source,
        mapping: &'a Mapping,
        call: &'a Call,
        page: Page,
    ) -> Result<Self> {
        Ok(Self { source, catalog: source.catalog().await?, mapping, call, page })
    }

    pub async fn regions(
        &self,
        from: Option<String>,
        to: Option<String>,
    ) -> Result<Vec<RegionRevenue>> {
        if from.is_some() && to.is_some() && from > to {
            return Err(Error::invalid("`from` is after `to`. Swap them."));
        }
        let mut fields = vec![self.field("region", &self.mapping.region)?];
        let label = format!("nullif(CAST({} AS text), '')", fields[0]);
        let mut conditions = Vec::new();
        for (comparison, day) in [(">=", from), ("<=", to)] {
            let Some(day) = day else { continue };
            let date = self.field("date", &self.mapping.date)?;
            let of_order = self.by_engine(format!("local_day({date})"), postgres_day(&date));
            conditions.push((format!("{of_order} {comparison} ?"), day));
            fields.push(date);
        }
        let groups = self.total(&label, &label, &fields, conditions).await?;
        let regions = groups.into_iter().map(|(region, orders, revenue)| {
            let decimals = revenue.normalize().scale().max(2);
            let average = (revenue / Decimal::from(orders))
                .round_dp_with_strategy(decimals, RoundingStrategy::MidpointAwayFromZero);
            RegionRevenue {
                region,
                orders,
                revenue: money(revenue),
                average_order_value: money(average),
            }
        });
        Ok(regions.collect())
    }

    pub async fn customers(&self) -> Result<Vec<CustomerValue>> {
        let names = self.mapping.customer_name.iter().map(|name| self.field("customer_name", name));
        let mut fields = names.collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = fields.iter().map(|name| format!("CAST({name} AS text)")).collect();
        let label = format!("concat_ws(' ', {})", names.join(", "));
        let id = self.field("customer_id", &self.mapping.customer_id)?;
        let key = id.to_string();
        fields.push(id);
        let groups = self.total(&label, &key, &fields, Vec::new()).await?;
        let customers = groups.into_iter().map(|(name, orders, sum)| CustomerValue {
            name: name.unwrap_or_default(),
            orders,
            lifetime_value: money(sum),
        });
        Ok(customers.collect())
    }

    /// Sums the orders by `key`. Where that is not the label itself, orders without one are left out.
    async fn total(
        &self,
        label: &str,
        key: &str,
        fields: &[Field],
        conditions: Vec<(String, String)>,
    ) -> Result<Vec<Group>> {
        let amount = self.field("amount", &self.mapping.amount)?;
        let tables = self.tables(&amount, fields).await?;
        let (mut conditions, days): (Vec<_>, Vec<_>) = conditions.into_iter().unzip();
        conditions.push(if key == label { "true".into() } else { format!("{key} IS NOT NULL") });
        conditions.extend(self.mapping.filter.iter().map(|filter| format!("({filter}\n)")));

        // Postgres rounds a `real` to six digits on its way to `numeric`, but not on its way to text.
        let exact = if amount.kind == "real" || amount.is_text() {
            format!("nullif(trim(CAST({amount} AS text)), '')")
        } else {
            amount.to_string()
        };
        let sum = self.by_engine(
            format!("decimal_sum({amount})"),
            format!("coalesce(sum(CAST({exact} AS numeric)), 0)"),
        );
        let (by_bytes, number) = self.by_engine(("BINARY", "REAL"), ("\"C\"", "numeric"));
        let (skipped, fetched) = self.page.window();
        let sql = format!(
            "SELECT label, orders, CAST(total AS text) FROM (\
               SELECT min({label}) AS label, {key} AS grouped, count(*) AS orders, {sum} AS total \
               FROM {tables} WHERE {} GROUP BY {key}) AS report \
             ORDER BY CAST(report.total AS {number}) DESC, label COLLATE {by_bytes} NULLS LAST, grouped \
             LIMIT {fetched} OFFSET {skipped}",
            conditions.join(" AND ")
        );
        let rows: Vec<(Option<String>, i64, String)> = self.fetch(sql, days).await?;
        let unit = Decimal::new(1, self.mapping.amount_decimals);
        let groups = rows.into_iter().map(|(label, orders, sum)| {
            let sum = Decimal::from_str_exact(&sum)
                .map_err(|_| misfit(format!("A total is {}", quote(&sum))))?;
            Ok((label, orders, sum * unit))
        });
        groups.collect()
    }

    async fn fetch<Row: DeserializeOwned>(
        &self,
        sql: String,
        texts: Vec<String>,
    ) -> Result<Vec<Row>> {
        let query = Query {
            sql,
            parameters: texts
                .into_iter()
                .map(|text| Scalar { value: Some(scalar::Value::Text(text)) })
                .collect(),
            bounds: Bounds {
                rows: self.page.window().1,
                bytes: LARGEST_RESULT,
                comfortable_bytes: LARGEST_RESULT,
            },
            time: self.source.config.timeout() * TIME_FACTOR,
        };
        let answer =
            self.source.run(self.call, query).await.map_err(|error| match error.reason() {
                "QUERY_FAILED" | "QUERY_REFUSED" | "NOT_FOUND" => {
                    misfit(error.message().split(". ").next().unwrap_or_default())
                }
                _ => error,
            })?;
        if answer.cut.is_some() || answer.note.is_some() {
            return Err(misfit(answer.note.as_deref().unwrap_or("The names are too long")));
        }
        serde_json::from_str(&answer.json).map_err(Error::internal)
    }

    /// The orders, with the customers only if something may be taken from them.
    async fn tables(&self, amount: &Field, fields: &[Field]) -> Result<String> {
        let (orders, id) = (&amount.table, self.field("customer_id", &self.mapping.customer_id));
        let may_filter_customers =
            self.mapping.filter.is_some() && id.as_ref().is_ok_and(|id| id.table != *orders);
        if fields.iter().all(|field| field.table == *orders) && !may_filter_customers {
            return Ok(orders.clone());
        }
        let (id, reference) = (id?, self.field("order_customer", &self.mapping.order_customer)?);
        let customers = &id.table;
        if let Some(third) =
            fields.iter().find(|field| field.table != *orders && field.table != *customers)
        {
            return Err(misfit(format!(
                "{third} is in neither the orders nor the customers; map a view that joins it"
            )));
        }
        if !id.is_key {
            let repeated = format!("SELECT count({id}) - count(DISTINCT {id}) FROM {customers}");
            if self.fetch::<[i64; 1]>(repeated, Vec::new()).await? != [[0]] {
                return Err(misfit(format!(
                    "Several rows have the same {id}, so their orders would count twice"
                )));
            }
        }
        Ok(format!("{orders} LEFT JOIN {customers} ON {id} = {reference}"))
    }

    fn field(&self, setting: &str, name: &str) -> Result<Field> {
        let found = name.rsplit_once('.').and_then(|(table, column)| {
            let relation = self.catalog.find(table)?;
            Some((relation, relation.column(column)?))
        });
        let (relation, column) = found.ok_or_else(|| {
            let source = quote(&self.source.name);
            misfit(format!(
                "query.sales.{setting} is {}, which the source {source} does not offer",
                quote(name)
            ))
        })?;
        let bare = quoted(&relation.bare_name);
        let table = if relation.name == relation.bare_name {
            bare.clone()
        } else {
            format!("{}.{bare}", quoted(&relation.schema))
        };
        Ok(Field {
            table,
            sql: format!("{bare}.{}", quoted(&column.name)),
            kind: column.r#type.clone(),
            is_key: relation.primary_key == std::slice::from_ref(&column.name),
        })
    }

    fn by_engine<T>(&self, sqlite: T, postgres: T) -> T {
        if self.source.engine() == Engine::Sqlite { sqlite } else { postgres }
    }
}

/// The firm's day. Postgres would read `01/07/2024` month first, so text that is not ISO 8601 is made to fail.
fn postgres_day(date: &Field) -> String {
    let time = match date.kind.as_str() {
        "integer" | "bigint" => format!(
            "CASE WHEN {date} < 1e8 THEN CAST(CAST({date} AS text) AS timestamptz) \
             ELSE to_timestamp({date} / CASE WHEN {date} < 1e11 THEN 1 ELSE 1000 END) END"
        ),
        _ if date.is_text() => format!(
            r"CAST(CASE WHEN {date} ~ '^\s*\d{{4}}[-/\d]' THEN {date} WHEN trim({date}) <> '' THEN 'not ISO 8601: ' || {date} END AS timestamptz)"
        ),
        _ => date.to_string(),
    };
    format!("CAST({time} AS date)")
}

fn misfit(problem: impl Display) -> Error {
    let message = format!(
        "The report does not fit the sales data. {problem}. Ask an admin to check the data and the query.sales settings."
    );
    Error::precondition("SALES_MAPPING", message)
}

/// With two decimals, or more if it has them.
fn money(amount: Decimal) -> String {
    let mut amount = amount.normalize();
    amount.rescale(amount.scale().max(2));
    amount.to_string()
}
