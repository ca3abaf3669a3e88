//! Layouts of statements, forms, letters and contracts.

use jiff::ToSpan;

use super::{Draft, Facts, money, plain_money};
use crate::extract::Kind;

pub const LAYOUTS: [fn(&Facts) -> Draft; 5] =
    [statement, tax_form, engagement_letter, contract, notice];

fn dollars(cents: i64) -> String {
    format!("${}", money(cents, ",", "."))
}

fn statement(Facts { client, street, town, serial, date, items, .. }: &Facts) -> Draft {
    let (start, end) = (
        date.first_of_month().saturating_sub(1.month()),
        date.first_of_month().saturating_sub(1.day()),
    );
    let ([opening, deposit, closing], spelled) =
        ([items[0], items[1], items[0] + items[1]].map(dollars), |day: jiff::civil::Date| {
            day.strftime("%b %-d, %Y").to_string()
        });
    let text = format!(
        "Westmere Savings Bank\t\tAccount Statement\n100 Main Street\nAlbany, NY 12207\n\n\n{}\tAccount number: 0044-12{serial}\n{street}\tStatement period: {} to {}\n{town}\n\n\
         Opening balance\t{opening}\nDeposits\t{deposit}\nWithdrawals\t$0.00\nClosing balance\t{closing}\n\n{}  Transfer from Okonkwo Logistics Ltd\t\t{deposit}",
        client.name,
        spelled(start),
        spelled(end),
        spelled(end)
    );
    let fields = vec![
        ("bank", "Westmere Savings Bank".into()),
        ("account_holder", client.name.clone()),
        ("account_last4", serial.to_string()),
        ("period_start", start.to_string()),
        ("period_end", end.to_string()),
        ("opening_balance", plain_money(items[0])),
        ("closing_balance", plain_money(items[0] + items[1])),
        ("currency", "USD".into()),
    ];
    Draft { kind: Kind::BankStatement, text, fields }
}

fn tax_form(Facts { client, street, town, vendor, date, items, .. }: &Facts) -> Draft {
    let (year, last_four) =
        ((date.year() - 1).to_string(), &client.tax_id[client.tax_id.len().saturating_sub(4)..]);
    let text = format!(
        "PAYER'S name, street address and ZIP code\tOMB No. 1545-0116\t\tForm 1099-NEC\n{vendor}\tFor calendar year {year}\n410 Canal Street\n\n\
         PAYER'S TIN\tRECIPIENT'S TIN\n00-7654321\t000-00-{last_four}\n\nRECIPIENT'S name\t1 Nonemployee compensation\n{}\t{}\n{street}\t4 Federal income tax withheld\n{town}\t$0.00\n\n\
         Department of the Treasury - Internal Revenue Service",
        client.name,
        dollars(items[0])
    );
    let fields = vec![
        ("form_type", "1099-NEC".into()),
        ("tax_year", year),
        ("issuer", (*vendor).into()),
        ("recipient", client.name.clone()),
        ("recipient_tax_id_last4", last_four.into()),
        ("amount", plain_money(items[0])),
    ];
    Draft { kind: Kind::TaxForm, text, fields }
}

fn engagement_letter(Facts { client, street, town, date, items, .. }: &Facts) -> Draft {
    let (year, services) =
        (date.year().to_string(), "prepare your federal and state income tax returns");
    let text = format!(
        "Aldous & Finch LLP\n1 Counting House Lane\nAlbany, NY 12207\n\n\n{}\n\n{}\n{street}\n{town}\n\nDear client,\n\n\
         We are pleased to confirm the terms of our engagement for the {year} tax year.\nWe will {services}. Our fee\nfor this engagement will be {}, billed on completion.\n\n\
         Sincerely,\n\nPriya Raman, CPA",
        date.strftime("%B %-d, %Y"),
        client.name,
        dollars(items[0])
    );
    let fields = vec![
        ("recipient", client.name.clone()),
        ("tax_year", year),
        ("services", services.into()),
        ("fee", plain_money(items[0])),
        ("date", date.to_string()),
        ("signed_by", "Priya Raman".into()),
    ];
    Draft { kind: Kind::EngagementLetter, text, fields }
}

fn contract(Facts { client, street, vendor, date, .. }: &Facts) -> Draft {
    let text = format!(
        "MASTER SERVICES AGREEMENT\n\nThis Agreement is entered into as of {} by and between\n{vendor}, a Delaware corporation (\"Provider\"), and\n{}, of {street} (\"Customer\").\n\n\
         1. The term of this Agreement is two (2) years.\n2. Provider shall not disclose Customer's records.\n3. This Agreement is governed by the laws of the State of New York.",
        date.strftime("%B %-d, %Y"),
        client.name
    );
    let fields = vec![
        ("party", (*vendor).into()),
        ("party", client.name.clone()),
        ("effective_date", date.to_string()),
        ("jurisdiction", "New York".into()),
        ("term", "2 years".into()),
    ];
    Draft { kind: Kind::Contract, text, fields }
}

fn notice(Facts { client, street, town, date, .. }: &Facts) -> Draft {
    let text = format!(
        "County Licensing Office\n2 Civic Square\nAlbany, NY 12207\n\n\n{}\n{street}\n{town}\n\n\t\t{}\n\nYour licence, first granted on 3 June 2019, has been renewed.\nNothing more is needed from you.",
        client.name,
        date.strftime("%-d %B %Y")
    );
    Draft { kind: Kind::Other, text, fields: vec![("date", date.to_string())] }
}
