//! Layouts of invoices and their kin.

use super::{Draft, Facts, money, plain_money};
use crate::extract::Kind;

pub const LAYOUTS: [fn(&Facts) -> Draft; 10] =
    [american, british, german, french, dutch, spanish, in_prose, credit_note, order, receipt];

/// The values that a layout shows, in its own spelling.
struct Shown {
    number: String,
    date: String,
    due: String,
    items: [String; 2],
    net: String,
    tax: String,
    total: String,
}

/// How an issuer writes its bills.
struct Style {
    prefix: &'static str,
    dates: &'static str,
    /// Between thousands, and before the cents.
    marks: [&'static str; 2],
    tax_percent: i64,
    currency: &'static str,
}

impl Facts<'_> {
    fn bill(&self, kind: Kind, style: Style, write: impl Fn(Shown) -> String) -> Draft {
        let Style { prefix, dates, marks, tax_percent, currency } = style;
        let (net, number) = (self.items[0] + self.items[1], format!("{prefix}{}", self.serial));
        let tax = net * tax_percent / 100;
        let amount = |cents| money(cents, marks[0], marks[1]);
        let [date, due] = [self.date, self.due].map(|day| day.strftime(dates).to_string());
        let text = write(Shown {
            number: number.clone(),
            date,
            due: due.clone(),
            items: self.items.map(amount),
            net: amount(net),
            tax: amount(tax),
            total: amount(net + tax),
        });
        let mut fields = vec![
            ("issuer", self.vendor.into()),
            ("recipient", self.client.name.clone()),
            ("number", number),
            ("date", self.date.to_string()),
        ];
        fields.extend(text.contains(&due).then(|| ("due_date", self.due.to_string())));
        fields.extend(
            [("subtotal", net), ("tax", tax)]
                .into_iter()
                .filter(|_| tax > 0)
                .chain([("total", net + tax)])
                .map(|(name, cents)| (name, plain_money(cents))),
        );
        fields.push(("currency", currency.into()));
        Draft { kind, text, fields }
    }

    fn addressee(&self) -> String {
        format!("{}\n{}\n{}", self.client.name, self.street, self.town)
    }
}

fn american(facts: &Facts) -> Draft {
    let Facts { vendor, client, street, town, .. } = facts;
    let style = Style {
        prefix: "INV-",
        dates: "%m/%d/%Y",
        marks: [",", "."],
        tax_percent: 8,
        currency: "USD",
    };
    facts.bill(Kind::Invoice, style, |Shown { number, date, due, items: [one, two], net, tax, total }| {
        format!(
            "{vendor}\t\t\tINVOICE\n410 Canal Street\t\tPO #\t88213\nDayton, OH 45402\t\tInvoice #\t{number}\n\t\tInvoice Date\t{date}\n\t\tDue Date\t{due}\n\n\
             Bill To\tShip To\n{}\tWarehouse B\n{street}\t9 Dock Road\n{town}\tToledo, OH 43604\n\nDescription\tQty\tRate\tAmount\n\
             Paper and toner\t1\t{one}\t{one}\nDelivery\t1\t{two}\t{two}\n\n\t\tSubtotal\t${net}\n\t\tSales Tax 8%\t${tax}\n\t\tTotal\t${total}",
            client.name
        )
    })
}

fn british(facts: &Facts) -> Draft {
    let style = Style {
        prefix: "SI/",
        dates: "%d/%m/%Y",
        marks: [",", "."],
        tax_percent: 20,
        currency: "GBP",
    };
    facts.bill(Kind::Invoice, style, |Shown { number, date, due, items: [one, two], net, tax, total }| {
        format!(
            "\t\t{}\n\t\t2 Wharf Road\n\t\tLeeds LS1 4BR\n\n\n{}\n\n\nVAT Invoice\n\nInvoice number\tInvoice date\tDue date\n{number}\t{date}\t{due}\n\n\
             Support contract\t\t\t£{one}\nTraining day\t\t\t£{two}\n\n\t\tNet total\t£{net}\n\t\tVAT at 20%\t£{tax}\n\t\tAmount due\t£{total}",
            facts.vendor,
            facts.addressee()
        )
    })
}

fn german(facts: &Facts) -> Draft {
    let style = Style {
        prefix: "RE-2026-",
        dates: "%d.%m.%Y",
        marks: [".", ","],
        tax_percent: 19,
        currency: "EUR",
    };
    facts.bill(Kind::Invoice, style, |Shown { number, date, due, items: [one, two], net, tax, total }| {
        format!(
            "{} · Hafenweg 3 · 20457 Hamburg\n\n\n{}\n\n\tLieferdatum:\t02.01.2020\n\tKunden-Nr.:\t5512\n\tRechnungsdatum:\t{date}\n\nRechnung Nr. {number}\n\n\
             Wartung\t\t\t{one} €\nErsatzteile\t\t\t{two} €\n\n\tZwischensumme\t\t{net} €\n\tzzgl. 19 % MwSt.\t\t{tax} €\n\tGesamtbetrag\t\t{total} €\n\nZahlbar bis {due} ohne Abzug.",
            facts.vendor,
            facts.addressee()
        )
    })
}

fn french(facts: &Facts) -> Draft {
    let style = Style {
        prefix: "FA",
        dates: "%d/%m/%Y",
        marks: [" ", ","],
        tax_percent: 20,
        currency: "EUR",
    };
    facts.bill(Kind::Invoice, style, |Shown { number, date, due, items: [one, two], net, tax, total }| {
        format!(
            "{}\n8 rue des Lilas\n69003 Lyon\n\n\tAdresse de facturation\n\t{}\n\nFacture n° {number}\nDate de facture : {date}\nDate d'échéance : {due}\n\n\
             Conseil\t\t\t{one} €\nDéplacement\t\t\t{two} €\n\n\t\tTotal HT\t{net} €\n\t\tTVA 20 %\t{tax} €\n\t\tTotal TTC\t{total} €",
            facts.vendor,
            facts.addressee().replace('\n', "\n\t")
        )
    })
}

fn dutch(facts: &Facts) -> Draft {
    let style = Style {
        prefix: "2026.",
        dates: "%d-%m-%Y",
        marks: [".", ","],
        tax_percent: 21,
        currency: "EUR",
    };
    facts.bill(Kind::Invoice, style, |Shown { number, date, due, items: [one, two], net, tax, total }| {
        format!(
            "FACTUUR\t\t{}\n\t\tKerkstraat 14\n\t\t3511 AB Utrecht\n\nAan:\n{}\n\nFactuurnummer: {number}\nFactuurdatum: {date}\nVervaldatum: {due}\n\n\
             Advies\t\t\t€ {one}\nReiskosten\t\t\t€ {two}\n\n\tSubtotaal\t\t€ {net}\n\tBTW 21%\t\t€ {tax}\n\tTotaal te betalen\t\t€ {total}",
            facts.vendor,
            facts.addressee()
        )
    })
}

fn spanish(facts: &Facts) -> Draft {
    let style = Style {
        prefix: "A/",
        dates: "%d/%m/%Y",
        marks: [".", ","],
        tax_percent: 21,
        currency: "EUR",
    };
    facts.bill(Kind::Invoice, style, |Shown { number, date, due, items: [one, two], net, tax, total }| {
        format!(
            "FACTURA\nNúmero de factura: {number}\tFecha: {date}\n\nEmisor\tCliente\n{}\t{}\nCalle Mayor 5\t{}\n28013 Madrid\t{}\n\n\
             Asesoría\t\t\t{one} €\nGastos\t\t\t{two} €\n\nBase imponible\tIVA 21%\tTotal factura\n{net} €\t{tax} €\t{total} €\n\nVencimiento: {due}",
            facts.vendor, facts.client.name, facts.street, facts.town
        )
    })
}

fn in_prose(facts: &Facts) -> Draft {
    let style = Style {
        prefix: "",
        dates: "%B %-d, %Y",
        marks: [",", "."],
        tax_percent: 0,
        currency: "CAD",
    };
    facts.bill(Kind::Invoice, style, |Shown { number, date, due, total, .. }| {
        format!(
            "{}\n77 King Street West\nToronto, ON M5K 1A1\n\n{date}\n\n{}\n\nDear Sir or Madam,\n\nThis is invoice no. {number} for the repairs that we finished on January 9, 2020.\n\
             The total amount is ${total}, payable by {due}.\nPlease quote this invoice when you remit.",
            facts.vendor,
            facts.addressee()
        )
    })
}

fn credit_note(facts: &Facts) -> Draft {
    let style = Style {
        prefix: "CN-",
        dates: "%-d %b %Y",
        marks: [",", "."],
        tax_percent: 10,
        currency: "AUD",
    };
    facts.bill(Kind::CreditNote, style, |Shown { number, date, net, tax, total, .. }| {
        format!(
            "{}\t\tCREDIT NOTE\n3 Pitt Street\nSydney NSW 2000\n\nInvoice No:\tINV-0007\nCredit Note No:\t{number}\nDate:\t{date}\n\nCustomer:\n{}\n\n\
             Goods returned\t\t\t-${net}\n\n\t\tSubtotal\t-${net}\n\t\tGST\t-${tax}\n\t\tTotal\t-${total}",
            facts.vendor,
            facts.addressee()
        )
    })
}

fn order(facts: &Facts) -> Draft {
    let style = Style {
        prefix: "SO-",
        dates: "%Y-%m-%d",
        marks: [",", "."],
        tax_percent: 0,
        currency: "USD",
    };
    facts.bill(Kind::Order, style, |Shown { number, date, items: [one, two], total, .. }| {
        format!(
            "ORDER CONFIRMATION\n\nSeller: {}\nOrder No: {number}\tOrder date: {date}\nSold to: {}, {}\nTax ID: {}\n\nItem\tQty\t\tAmount\nShelving\t4\t\t{one}\nFitting\t1\t\t{two}\n\nTotal items: 5\t\tOrder total\tUSD {total}",
            facts.vendor, facts.client.name, facts.street, facts.client.tax_id
        )
    })
}

fn receipt(facts: &Facts) -> Draft {
    let style =
        Style { prefix: "", dates: "%m/%d/%y", marks: [",", "."], tax_percent: 6, currency: "USD" };
    facts.bill(Kind::Receipt, style, |Shown { number, date, items: [one, two], net, tax, total, .. }| {
        format!(
            "{}\n18 Market Street\nAustin, TX 78701\n\nSALES RECEIPT\nReceipt # {number}\n{date} 14:05\nCustomer: {}\n\nLaser printer\t{one}\nCables\t{two}\nSubtotal\t{net}\nTax\t{tax}\n\
             TOTAL\t${total}\nVISA\t{total}\nChange\t0.00\n\nThank you",
            facts.vendor,
            facts.addressee()
        )
    })
}
