//! Invoices in UBL and CII, the latter also as ZUGFeRD 1 spells it.

use roxmltree::{Document, Node};

use super::Unreadable;

/// UNTDID 1001 codes for credit notes.
const CREDIT_NOTES: [&str; 13] =
    ["81", "83", "261", "262", "296", "308", "381", "396", "420", "458", "502", "503", "532"];

/// A field, and its paths in order of preference. A path's first name may stand at any depth.
type Paths = [(&'static str, &'static [&'static str])];

const UBL: &Paths = &[
    ("number", &["/ID"]),
    ("date", &["/IssueDate"]),
    ("due_date", &["/DueDate", "PaymentMeans/PaymentDueDate"]),
    ("currency", &["/DocumentCurrencyCode"]),
    (
        "issuer",
        &[
            "AccountingSupplierParty/Party/PartyLegalEntity/RegistrationName",
            "AccountingSupplierParty/Party/PartyName/Name",
        ],
    ),
    (
        "recipient",
        &[
            "AccountingCustomerParty/Party/PartyLegalEntity/RegistrationName",
            "AccountingCustomerParty/Party/PartyName/Name",
        ],
    ),
    ("issuer_tax_id", &["AccountingSupplierParty/Party/PartyTaxScheme/CompanyID"]),
    ("recipient_tax_id", &["AccountingCustomerParty/Party/PartyTaxScheme/CompanyID"]),
    ("subtotal", &["LegalMonetaryTotal/LineExtensionAmount"]),
    ("net", &["LegalMonetaryTotal/TaxExclusiveAmount"]),
    ("tax", &["/TaxTotal/TaxAmount"]),
    ("total", &["LegalMonetaryTotal/TaxInclusiveAmount"]),
    ("amount_due", &["LegalMonetaryTotal/PayableAmount"]),
    ("iban", &["PayeeFinancialAccount/ID"]),
];

const CII: &Paths = &[
    ("number", &["ExchangedDocument/ID"]),
    ("date", &["ExchangedDocument/IssueDateTime/DateTimeString"]),
    ("due_date", &["DueDateDateTime/DateTimeString"]),
    ("currency", &["InvoiceCurrencyCode"]),
    ("issuer", &["SellerTradeParty/Name"]),
    ("recipient", &["BuyerTradeParty/Name"]),
    ("issuer_tax_id", &["SellerTradeParty/SpecifiedTaxRegistration/ID"]),
    ("recipient_tax_id", &["BuyerTradeParty/SpecifiedTaxRegistration/ID"]),
    (
        "subtotal",
        &["SpecifiedTradeSettlementHeaderMonetarySummation/LineTotalAmount", "TaxBasisTotalAmount"],
    ),
    ("net", &["TaxBasisTotalAmount"]),
    ("tax", &["TaxTotalAmount"]),
    ("total", &["GrandTotalAmount"]),
    ("amount_due", &["DuePayableAmount", "GrandTotalAmount"]),
    ("iban", &["PayeePartyCreditorFinancialAccount/IBANID"]),
];

pub struct Invoice {
    pub is_credit_note: bool,
    pub fields: Vec<(&'static str, String)>,
    /// Every value under its element's name, for a file that has no page.
    pub text: String,
}

/// `None` for XML that is no invoice.
pub fn parse(xml: &str) -> Result<Option<Invoice>, Unreadable> {
    let document = match Document::parse(xml.trim_start()) {
        Ok(document) => document,
        Err(_)
            if ["schema:xsd:Invoice", "schema:xsd:CreditNote", "CrossIndustry"]
                .iter()
                .any(|sign| xml.contains(sign)) =>
        {
            return Err(Unreadable(
                "The XML invoice is damaged, or has a DTD, and cannot be read.".into(),
            ));
        }
        Err(_) => return Ok(None),
    };
    let is_root = |node: &Node| match node.tag_name().name() {
        "Invoice" | "CreditNote" => {
            node.tag_name().namespace().is_some_and(|it| it.contains(":ubl:"))
        }
        name => name.starts_with("CrossIndustry"),
    };
    // Peppol may wrap it in an envelope.
    let Some(root) = document.descendants().take(200).find(is_root) else { return Ok(None) };
    let (paths, code) = if root.tag_name().name().starts_with("Cross") {
        (CII, "ExchangedDocument/TypeCode")
    } else {
        (UBL, "/InvoiceTypeCode")
    };
    let currency = values(root, "InvoiceCurrencyCode")
        .chain(values(root, "/DocumentCurrencyCode"))
        .next()
        .and_then(|it| it.text());

    let fields = paths.iter().filter_map(|(name, paths)| {
        let mut found: Vec<_> = paths.iter().flat_map(|path| values(root, path)).collect();
        // Tax may be stated again in another currency, and a party may have a national tax number too.
        found.sort_by_key(|it| {
            it.attribute("currencyID").is_some_and(|it| Some(it) != currency)
                || it.attribute("schemeID") == Some("FC")
        });
        Some((*name, found.first()?.text()?.split_whitespace().collect::<Vec<_>>().join(" ")))
    });
    let is_credit_note = root.tag_name().name() == "CreditNote"
        || values(root, code)
            .any(|it| CREDIT_NOTES.contains(&it.text().unwrap_or_default().trim()));
    let lines = root
        .descendants()
        .filter(|it| it.is_element() && !it.tag_name().name().contains("BinaryObject"))
        .filter_map(|element| {
            let text = element.text().map(str::trim).filter(|text| !text.is_empty())?;
            Some(format!(
                "{} {}\t{text}\n",
                element.parent_element()?.tag_name().name(),
                element.tag_name().name()
            ))
        });
    Ok(Some(Invoice { is_credit_note, fields: fields.collect(), text: lines.collect() }))
}

fn values<'a>(root: Node<'a, 'a>, path: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    let is_named = |node: &Node, name: &str| {
        let own = node.tag_name().name();
        own == name
            || own.contains("ExchangedDocument") && own.strip_prefix("Header") == Some(name)
            || name.contains("HeaderMonetary")
                && own == name.replace("Header", "")
                && node.ancestors().all(|it| !it.tag_name().name().contains("LineItem"))
    };
    root.descendants().filter(move |node| {
        let mut ancestors = node.ancestors();
        let fits = path.rsplit('/').all(|name| {
            ancestors
                .next()
                .is_some_and(|it| if name.is_empty() { it == root } else { is_named(&it, name) })
        });
        fits && node.text().is_some_and(|text| !text.trim().is_empty())
    })
}
