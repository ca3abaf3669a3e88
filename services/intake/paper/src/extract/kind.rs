//! What kind of document it is: by its title first, and then by the words that it uses.

use serde::{Deserialize, Serialize};

use super::{
    labels::{Meaning, is_number_word},
    sheet::{Sheet, Span},
    tax_form,
};
use crate::words::{has_digit, is_among};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Invoice,
    CreditNote,
    Order,
    Receipt,
    BankStatement,
    TaxForm,
    EngagementLetter,
    Contract,
    #[default]
    Other,
}

const BILL_FIELDS: &str =
    "issuer recipient number date due_date subtotal net tax total amount_due currency";

struct Profile {
    kind: Kind,
    name: &'static str,
    fields: &'static str,
    titles: &'static str,
    /// Each speaks for the kind, wherever it stands.
    phrases: &'static str,
}

const KINDS: [Profile; 9] = [
    Profile {
        kind: Kind::CreditNote,
        name: "credit_note",
        fields: BILL_FIELDS,
        titles: "credit note,credit memo,credit memorandum,gutschrift,stornorechnung,avoir,facture d avoir,note de credit,creditnota,creditfactuur,nota de credito,factura rectificativa",
        phrases: "total credit",
    },
    Profile {
        kind: Kind::Invoice,
        name: "invoice",
        fields: BILL_FIELDS,
        titles: "invoice,tax invoice,commercial invoice,vat invoice,sales invoice,fee note,bill,rechnung,rechnungskorrektur,korrekturrechnung,facture,factuur,factura",
        phrases: "amount due,balance due,bill to,due date,payable by,payment terms,remit,this invoice,zahlbar,zahlbetrag,total ttc,te betalen,base imponible",
    },
    Profile {
        kind: Kind::Order,
        name: "order",
        fields: BILL_FIELDS,
        titles: "order,purchase order,sales order,order confirmation,insertion order,bestellung,auftragsbestatigung,bon de commande,inkooporder,orderbevestiging,pedido,orden de compra",
        phrases: "order date,order type,order rev,contract revision,total spots,advertiser",
    },
    Profile {
        kind: Kind::Receipt,
        name: "receipt",
        fields: BILL_FIELDS,
        titles: "receipt,sales receipt,official receipt,payment receipt,cash receipt,cash bill,cash sale,cash sales,simplified tax invoice,quittung,kassenbon,recu,ticket de caisse,kassabon,kwitantie,recibo",
        phrases: "cashier,change,cash,tendered,come again,rounding,not returnable,thank you,ruckgeld",
    },
    Profile {
        kind: Kind::BankStatement,
        name: "bank_statement",
        fields: "bank account_holder account_last4 period_start period_end opening_balance closing_balance currency",
        titles: "bank statement,account statement,statement of account,consolidated statement,checking statement,credit card statement,kontoauszug,releve bancaire,releve de compte,rekeningafschrift,bankafschrift,extracto bancario,extracto de cuenta,estado de cuenta",
        phrases: "statement,statement period,withdrawals,withdrawal,deposits,deposit,account summary,minimum payment,kontostand,saldo,solde",
    },
    Profile {
        kind: Kind::TaxForm,
        name: "tax_form",
        fields: "form_type tax_year issuer recipient recipient_tax_id_last4 amount",
        titles: "",
        phrases: "omb no,internal revenue service,income tax withheld,payer s,recipient s tin,employer s,wage and tax statement",
    },
    Profile {
        kind: Kind::EngagementLetter,
        name: "engagement_letter",
        fields: "recipient tax_year services fee date signed_by",
        titles: "engagement letter,letter of engagement,terms of engagement",
        phrases: "our engagement,this engagement,engagement letter,our fee,our fees,we will prepare,pleased to confirm,engaging",
    },
    Profile {
        kind: Kind::Contract,
        name: "contract",
        fields: "party effective_date jurisdiction term",
        titles: "",
        phrases: "this agreement,by and between,the parties,governed by,whereas,hereby,in witness whereof,entered into,agrees,shall not,vertragsparteien,les parties,partijen,las partes",
    },
    Profile {
        kind: Kind::Other,
        name: "other",
        fields: "date",
        titles: "quote,quotation,estimate,proforma invoice,pro forma invoice,delivery note,packing slip,packing list,angebot,lieferschein,devis,offerte,presupuesto,minutes,memo,memorandum",
        phrases: "",
    },
];

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        KINDS.iter().find(|it| it.name == name).map(|it| it.kind)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        KINDS.iter().map(|it| it.kind)
    }

    pub fn name(self) -> &'static str {
        KINDS[self.index()].name
    }

    pub fn fields(self) -> impl Iterator<Item = &'static str> {
        KINDS[self.index()].fields.split(' ')
    }

    pub fn is_bill(self) -> bool {
        KINDS[self.index()].fields == BILL_FIELDS
    }

    fn index(self) -> usize {
        KINDS.iter().position(|it| it.kind == self).unwrap_or_default()
    }
}

/// Spaces do not count, so "pro forma" is "proforma".
fn kind_titled(title: &str) -> Option<Kind> {
    let is_same = |known: &str| {
        known.bytes().filter(|it| *it != b' ').eq(title.bytes().filter(|it| *it != b' '))
    };
    KINDS.iter().find(|it| it.titles.split(',').any(is_same)).map(|it| it.kind)
}

/// The kind that a cell announces, and the bytes of the title's words. Only a number or a date may follow them.
pub fn title_in(sheet: &Sheet, cell: &Span) -> Option<(Kind, Span)> {
    let tokens = sheet.tokens(cell);
    let length = tokens
        .iter()
        .position(|it| {
            has_digit(&it.plain) || is_number_word(&it.plain) || is_among(&it.plain, "vom du for")
        })
        .unwrap_or(tokens.len());
    // A number's letters, as in "Avoir AV-17", and an aside in brackets are not part of the title.
    let text = sheet.text(cell);
    let length = tokens[..length]
        .iter()
        .position(|it| {
            text[it.start..].split(' ').next().is_some_and(has_digit)
                || text[..it.start].contains(" / ")
                || text[..it.start].contains('(')
        })
        .unwrap_or(length);
    let words: Vec<_> = tokens[..length]
        .iter()
        .map(|it| it.plain.as_str())
        .filter(|it| !is_among(it, "re subject original copy duplicate your ihre uw votre"))
        .collect();
    let (title, last) = (words.join(" "), *words.last()?);
    let is_numbered =
        tokens.iter().any(|it| is_number_word(&it.plain)) && text.starts_with(char::is_uppercase);
    let is_bill_word = |word: &str| {
        word.ends_with("rechnung") && word != "berechnung"
            || is_among(word, "invoice facture factura factuur")
    };
    // "Rechnung des Versicherers Nr. 7" and "OFFICIAL BILLING INVOICE" are titles too.
    let is_described = words.len() <= 4
        && (is_numbered
            && is_bill_word(words[0])
            && words.len() > 1
            && !is_among(words[1], "date datum")
            || !text.contains(char::is_lowercase) && last == "invoice");
    let listed = kind_titled(&title).or(is_described.then_some(Kind::Invoice));
    let kind = listed.or(match words.len() {
        1 if last.ends_with("rechnung") && last != "berechnung" => Some(Kind::Invoice),
        ..=14
            if length == tokens.len()
                && (is_among(last, "agreement contract lease contrat contrato")
                    || last.ends_with("vertrag")
                    || last.ends_with("overeenkomst"))
                && !text.ends_with('.') =>
        {
            Some(Kind::Contract)
        }
        ..=4 if title.ends_with("engagement letter") => Some(Kind::EngagementLetter),
        _ => None,
    })?;
    // A self-billed invoice is called a Gutschrift too.
    let is_self_billed = tokens.iter().any(|it| it.plain.starts_with("selbst"));
    Some((
        if is_self_billed { Kind::Invoice } else { kind },
        cell.within(0..tokens[length - 1].end),
    ))
}

pub fn classify(sheet: &Sheet) -> (Kind, f32) {
    let words = sheet.lines.iter().take(250).flat_map(|line| line.tokens.iter().flatten());
    let text: String = words.flat_map(|token| [" ", &token.plain]).chain([" "]).collect();
    let mut scores = KINDS.map(|it| {
        it.phrases
            .split(',')
            .filter(|phrase| !phrase.is_empty() && text.contains(&format!(" {phrase} ")))
            .count()
            .min(5) as f32
    });
    let has = |meaning, strength| {
        sheet.labelled(meaning).any(|it| it.strength >= strength && it.stands_out)
    };
    let has_sum =
        [Meaning::Total, Meaning::Gross, Meaning::Due, Meaning::Net].into_iter().any(|meaning| {
            sheet.labelled(meaning).any(|it| {
                (it.stands_out || it.strength > 0.9)
                    && sheet
                        .right_of(&it.span)
                        .chain(sheet.below(&it.span, 2.0).take(1))
                        .any(|it| sheet.amounts(&it).any(|it| it.value.is_money))
            })
        });
    let is_priced_contract =
        has_sum && has(Meaning::OrderNumber, 0.9) && scores[Kind::Contract.index()] < 5.0
            || has(Meaning::Recipient, 0.98) && has_sum;

    let titles = sheet.first_page_cells().take(120).filter_map(|cell| {
        let (kind, title) = title_in(sheet, &cell)?;
        // "Order #" is a label on an invoice, and "Invoice #" one on a credit note.
        let is_numbered =
            sheet.labels_of(&cell).next().is_some_and(|it| it.span.bytes.end > title.bytes.end)
                || matches!(kind, Kind::Order | Kind::Other)
                    && sheet.tokens(&cell).iter().any(|it| is_number_word(&it.plain));
        let is_label = is_numbered && sheet.dates(&cell).next().is_none()
            || sheet.text(&cell)[title.bytes.end..].trim_start().starts_with(':');
        Some((
            if kind == Kind::Contract && is_priced_contract { Kind::Order } else { kind },
            is_label,
        ))
    });
    let mut titles: Vec<_> = titles.collect();
    // An invoice names its order and its delivery note, and neither of those names an invoice.
    titles.sort_by_key(|(kind, is_label)| (*is_label, matches!(kind, Kind::Other | Kind::Order)));
    let mut add = |kind: Kind, points: f32| scores[kind.index()] += points;
    match titles.first() {
        Some((kind, false)) => add(
            *kind,
            if matches!(kind, Kind::CreditNote | Kind::Receipt | Kind::Other) { 9.0 } else { 6.0 },
        ),
        Some((kind, true)) => add(*kind, if *kind == Kind::CreditNote { 9.0 } else { 2.0 }),
        None => {}
    }
    add(
        Kind::Invoice,
        2.0 * f32::from(sheet.labelled(Meaning::Number).any(|it| it.strength >= 0.97))
            + 2.0 * f32::from(has(Meaning::Number, 0.97) && has(Meaning::Date, 0.97))
            + f32::from(has_sum),
    );
    add(Kind::Order, 2.0 * f32::from(is_priced_contract && !has(Meaning::Number, 0.97)));
    add(
        Kind::BankStatement,
        3.0 * f32::from(has(Meaning::Opening, 0.9)) + 3.0 * f32::from(has(Meaning::Closing, 0.9))
            - 1.0,
    );
    add(Kind::TaxForm, if tax_form::form_type(sheet).is_some() { 3.0 } else { -2.0 });
    add(
        Kind::EngagementLetter,
        if text.contains(" engagement ") && text.contains(" dear ") { 2.5 } else { 0.0 },
    );
    add(Kind::Other, 2.5);

    // A till's slip says "tax invoice" too, but it is narrow, paid on the spot and made out to nobody.
    let is_narrow = sheet
        .lines
        .iter()
        .all(|line| line.cells.iter().map(|cell| cell.text.len()).sum::<usize>() < 70);
    let is_slip = is_narrow
        && sheet.lines.first().is_some_and(|line| line.page.is_scanned)
        && (has(Meaning::Tendered, 0.9) || has(Meaning::Change, 0.9));
    add(
        Kind::Receipt,
        f32::from(has_sum) + if is_slip && !has(Meaning::Recipient, 0.95) { 8.0 } else { 0.0 },
    );
    if !has_sum && !sheet.cells().any(|cell| sheet.amounts(&cell).any(|it| it.value.is_money)) {
        Kind::all().filter(|kind| kind.is_bill()).for_each(|kind| scores[kind.index()] *= 0.4);
    }

    let mut ranked: Vec<_> = Kind::all().zip(scores).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    (ranked[0].0, (0.55 + 0.08 * (ranked[0].1 - ranked[1].1)).min(0.98))
}
