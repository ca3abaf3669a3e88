//! The words that documents put beside their values, in English, German, French, Dutch and Spanish.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use crate::words::{Token, is_among, tokens};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Number,
    OrderNumber,
    Date,
    DueDate,
    Total,
    /// Before commission in advertising, and after tax elsewhere.
    Gross,
    /// After commission, and before tax.
    Net,
    Subtotal,
    Tax,
    Due,
    Commission,
    Tendered,
    Change,
    Recipient,
    ShipTo,
    Issuer,
    Name,
    Currency,
    TaxId,
    Holder,
    Account,
    Period,
    Opening,
    Closing,
    /// Known so that part of it is not taken for another label.
    Unwanted,
}

/// A meaning, how surely these words have it, and the words. `#` stands for every way to write "number".
const LABELS: &[(Meaning, f32, &str)] = &[
    (
        Meaning::Number,
        0.97,
        "invoice #, inv #, invoice id, tax invoice #, credit note #, credit memo #, rechnung #, rechnungs #, re #, rg #, gutschrift #, gutschrifts #, \
        facture #, # facture, # de facture, # de la facture, avoir #, # d avoir, factuur #, creditnota #, factura #, # factura, # de factura",
    ),
    (
        Meaning::Number,
        0.9,
        "receipt #, bill #, document #, doc #, beleg #, quittung #, bon #, ticket #, slip #, invoice ref, invoice reference, folio",
    ),
    (
        Meaning::Number,
        0.6,
        "#, our ref, our reference, reference #, ref #, trans #, transaction #, check #",
    ),
    (
        Meaning::OrderNumber,
        0.95,
        "order #, order rev, order id, purchase order #, po #, contract #, contract revision, bestell #, bestellung #, auftrag #, auftrags #, \
        commande #, # de commande, bon de commande #, bestel #, pedido #, # de pedido",
    ),
    (Meaning::OrderNumber, 0.8, "contract, order, purchase order, po"),
    (
        Meaning::Date,
        0.97,
        "invoice date, date of invoice, issue date, date of issue, date issued, issued, issued on, issued at, billing date, bill date, receipt date, credit note date, \
        document date, tax point, invoice generated on, rechnungsdatum, belegdatum, ausstellungsdatum, gutschriftsdatum, date de facture, date de la facture, date facture, date de facturation, \
        date d emission, factuurdatum, fecha de factura, fecha factura, fecha de emision, fecha de expedicion, letter date, statement date",
    ),
    (Meaning::Date, 0.9, "date, dated, datum, fecha, date time, date paid"),
    (
        Meaning::Date,
        0.7,
        "order date, original date, date entered, po date, bestelldatum, date de commande, orderdatum, fecha de pedido, print date",
    ),
    (
        Meaning::DueDate,
        0.96,
        "due date, date due, payment due, payment due date, due on, due by, pay by, payable by, payment by, please pay by, remit until, falligkeit, falligkeitsdatum, falligkeitstag, \
        fallig am, fallig bis, zahlbar bis, zahlbar bis zum, zahlungsziel, netto bis, ohne abzug bis, ohne abzug bis zum, echeance, date d echeance, date limite de paiement, a payer avant le, \
        vervaldatum, vervaldag, uiterste betaaldatum, betalen voor, fecha de vencimiento, vencimiento, fecha limite de pago",
    ),
    (Meaning::DueDate, 0.8, "due, fallig, sie bis zum, sie bis, no later than"),
    (
        Meaning::Total,
        0.95,
        "grand total, invoice total, total invoice, total amount, invoice amount, total incl, total including, total inclusive, total inc, total with, total sales incl, total sales inclusive, \
        total amt, order total, total credit, credit total, total paid, total charges, total ttc, total facture, amount incl, amount including, montant ttc, montant total, montant total ttc, total general, rechnungsbetrag, gesamtbetrag, endbetrag, endsumme, \
        bruttosumme, bruttobetrag, gesamtsumme, summe brutto, gesamt brutto, summe inkl, gesamtbetrag inkl, rechnungssumme brutto, rechnungsbeitrag, gutschriftsbetrag, totaal incl, totaal inclusief, \
        totaalbedrag, factuurbedrag, factuurtotaal, total factura, importe total, total con iva",
    ),
    (
        Meaning::Total,
        0.97,
        "rounded total, total rounded, total amt rounded, total after rounding, total after adj, nett total, final total",
    ),
    (
        Meaning::Total,
        0.86,
        "total, totals, totaal, gesamt, summe, rechnungssumme, brutto, total sales",
    ),
    (Meaning::Gross, 0.92, "gross total, gross totals, total gross, gross amount, gross billing"),
    (
        Meaning::Net,
        0.93,
        "net total, total net, net amount, total excl, total excluding, total ex, total exclusive, total before tax, total sales excl, total sales excluding, taxable amount, amount excl, nettobetrag, nettosumme, summe netto, \
        gesamt netto, netto gesamt, gesamtbetrag netto, rechnungssumme netto, rechnungssumme ohne, rechnungsbetrag netto, total ht, montant ht, total hors taxes, total net ht, totaal excl, totaal exclusief, bedrag excl, base imponible, total sin iva",
    ),
    (Meaning::Net, 0.7, "netto, net, steuerbasisbetrag"),
    (
        Meaning::Subtotal,
        0.95,
        "subtotal, sub totals, items total, goods total, zwischensumme, positionssumme, warenwert, sous total, subtotaal",
    ),
    (
        Meaning::Tax,
        0.95,
        "total tax, tax total, total vat, vat total, total gst, vat amount, tax amount, gst amount, gst payable, sales tax, steuerbetrag, mwst betrag, ust betrag, total tva, total taxes, montant tva, btw bedrag, totaal btw, total iva, cuota iva",
    ),
    (
        Meaning::Tax,
        0.8,
        "tax, taxes, vat, gst, hst, sst, mwst, ust, umsatzsteuer, mehrwertsteuer, versicherungsteuer, versicherungssteuer, tva, btw, iva",
    ),
    (
        Meaning::Due,
        0.95,
        "amount due, total due, total amount due, net amount due, net due, balance due, amount payable, total payable, total amount payable, total amt payable, due payable, total to pay, amount to pay, amount to be paid, please pay, \
        zahlbetrag, zu zahlen, zu zahlender betrag, zu zahlender beitrag, falliger betrag, restbetrag, offener betrag, net a payer, reste a payer, solde du, solde a payer, total a payer, montant du, montant a payer, te betalen, totaal te betalen, total a pagar, importe a pagar",
    ),
    (Meaning::Commission, 0.9, "commission, agency commission, agency comm, agency discount"),
    (
        Meaning::Tendered,
        0.9,
        "cash, accepted total, espece, tendered, tender, cash tendered, cash received, paid, amount paid, payment, visa, mastercard, master, credit card, card, bar, gegeben, especes, contant, efectivo",
    ),
    (Meaning::Change, 0.9, "change, change due, ruckgeld, rendu, wisselgeld, cambio"),
    // An agency may be billed for an advertiser's work, which is still the advertiser's.
    (Meaning::Recipient, 0.98, "advertiser, advertiser name"),
    (
        Meaning::Recipient,
        0.95,
        "bill to, billed to, invoice to, invoiced to, sold to, issued to, credit to, customer name, client name, received from, rechnungsempfanger, rechnung an, kaufer, kaufer leistungsempfanger, \
        leistungsempfanger, facture a, facturer a, factuur aan, factuur voor, facturar a, facturado a, datos del cliente",
    ),
    (
        Meaning::Recipient,
        0.93,
        "customer, client, billing address, invoice address, prepared for, ordered by, kunde, rechnungsadresse, rechnungsanschrift, auftraggeber, adresse de facturation, destinataire, acheteur, factuuradres, klant, debiteur, cliente, \
        insured, policyholder, patient name, taxpayer",
    ),
    (Meaning::Recipient, 0.9, "to, an, aan, para, buyer"),
    (
        Meaning::ShipTo,
        0.9,
        "ship to, shipped to, deliver to, delivery address, shipping address, warenempfanger, abweichender warenempfanger, lieferadresse, lieferanschrift, adresse de livraison, afleveradres, direccion de envio",
    ),
    (
        Meaning::Issuer,
        0.95,
        "bill from, billed by, issued by, sold by, seller, supplier, vendor, from, rechnungsersteller, rechnungssteller, verkaufer, lieferant, fournisseur, vendeur, emetteur, leverancier, proveedor, emisor",
    ),
    (
        Meaning::Issuer,
        0.8,
        "remit to, remit address, send payment to, payable to, pay to, station, property",
    ),
    (Meaning::Name, 0.9, "name, company, company name, firma, nom, naam, nombre"),
    (
        Meaning::Currency,
        0.97,
        "currency, amounts in, wahrung, rechnungswahrung, betrage in, devise, valuta, moneda",
    ),
    (
        Meaning::TaxId,
        0.9,
        "vat #, vat id, vat reg, vat registration, tax id, tax #, gst #, gst id, gst reg, ust id, ust id #, ust ident #, # tva, # de tva, btw #, btw id, nif, cif",
    ),
    (
        Meaning::Holder,
        0.96,
        "account holder, account name, account owner, cardholder, kontoinhaber, titulaire, titulaire du compte, rekeninghouder, titular, titular de la cuenta",
    ),
    (
        Meaning::Account,
        0.96,
        "account #, acct #, a c #, card #, account ending, account ending in, konto #, # de compte, compte #, rekening #, # de cuenta",
    ),
    (Meaning::Account, 0.9, "iban, account, konto, compte, cuenta"),
    (
        Meaning::Period,
        0.96,
        "statement period, period, for the period, opening closing date, zeitraum, abrechnungszeitraum, periode, periodo",
    ),
    (
        Meaning::Opening,
        0.96,
        "opening balance, beginning balance, starting balance, previous balance, balance brought forward, balance b f, b f balance, balance forward, anfangssaldo, alter kontostand, alter saldo, \
        solde d ouverture, solde initial, ancien solde, solde precedent, beginsaldo, vorig saldo, saldo inicial, saldo anterior",
    ),
    (
        Meaning::Closing,
        0.96,
        "closing balance, ending balance, new balance, balance carried forward, balance c f, endsaldo, neuer kontostand, neuer saldo, solde de fermeture, solde de cloture, solde final, nouveau solde, \
        eindsaldo, nieuw saldo, saldo final",
    ),
    (
        Meaning::Unwanted,
        1.0,
        "po box, facture a regler, facture a payer, alt order #, agency order #, advertiser code, advertiser ref, advertiser #, customer #, customer id, customer code, customer ref, customer reference, customer service, customer copy, customer po, client #, client id, client code, client ref, \
        kunde #, kunden #, klant #, # client, # de cliente, phone #, tel #, fax #, item #, part #, art #, serial #, reg #, registration #, company #, co #, steuer #, estimate #, deal #, page #, table #, member #, policy #, \
        total spots, total qty, total quantity, total items, total item, total units, total hours, total weight, total savings, total saving, total discount, total points, total cpp, total grp, total ratings, line total, item total, tax invoice, tax code, tax rate, \
        gesamtbetrag der, delivery date, date of delivery, ship date, service date, start date, end date, date of birth, contract dates, contract agreement, order type, lieferdatum, leistungsdatum, liefer und leistungsdatum, lieferschein datum, date de livraison, leverdatum, fecha de entrega, \
        minimum payment due, payment terms, invoice period, original invoice #, original invoice, cash bill, cash sale, cash sales, cash trade",
    ),
];

struct Lexicon {
    labels: HashMap<String, (Meaning, f32)>,
    beginnings: HashSet<String>,
}

/// Labels are compared with their spaces taken out, so "Rechnungs-Nr." is "Rechnungsnummer".
static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    let entries = LABELS.iter().flat_map(|(meaning, strength, list)| {
        list.split(',').map(move |label| (label, (*meaning, *strength)))
    });
    let labels: HashMap<String, _> = entries
        .map(|(label, it)| (tokens(label).into_iter().map(|it| it.plain).collect(), it))
        .collect();
    let beginnings = labels
        .keys()
        .flat_map(|label| (1..=label.len()).map(|length| label[..length].to_owned()))
        .collect();
    Lexicon { labels, beginnings }
});

pub fn is_number_word(word: &str) -> bool {
    is_among(word, "# no nr n° num number nummer numero nro")
}

/// The longest label that these tokens begin with: its meaning, its strength and its tokens.
pub fn label_at(tokens: &[Token]) -> Option<(Meaning, f32, usize)> {
    let (mut key, mut longest) = (String::new(), None);
    for (index, token) in tokens.iter().enumerate() {
        let stem = if is_number_word(&token.plain) {
            Some("")
        } else {
            ["nummer", "nr"].iter().find_map(|ending| token.plain.strip_suffix(ending))
        };
        key += stem.unwrap_or(&token.plain);
        key += if stem.is_some() && !key.ends_with('#') { "#" } else { "" };
        if !LEXICON.beginnings.contains(&key) {
            break;
        }
        longest = LEXICON
            .labels
            .get(&key)
            .map(|(meaning, strength)| (*meaning, *strength, index + 1))
            .or(longest);
    }
    longest
}
