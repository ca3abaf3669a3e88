//! How a document writes numbers and dates, and in which currency, judged from the document alone.

use std::sync::LazyLock;

use regex::Regex;

use crate::words::is_among;

pub struct Locale {
    pub has_decimal_comma: bool,
    pub is_day_first: bool,
    /// Whether anything in the document shows that order.
    pub is_order_known: bool,
    /// What `$` means here, if the document shows it.
    pub dollar: Option<&'static str>,
}

pub const CURRENCIES: &str = "EUR USD GBP CHF CAD AUD NZD SGD HKD MYR JPY CNY INR SEK NOK DKK PLN CZK HUF RON ZAR MXN BRL AED THB PHP IDR ILS";
const DAY_FIRST_WORDS: &str = "vat gst sst ltd plc pty sdn bhd rm iban gmbh und der rechnung datum facture tva les btw factuur het iva factura fecha eur gbp cheque abn";

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a fixed pattern")
}

pub static US_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)\b(A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]),? +\d{5}(-\d{4})?([\t\n]|$| +US|,)",
    )
});
static NUMERIC_DATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)\b(\d\d?)([./-])(\d\d?)[./-](\d{4}|\d\d)\b"));
static DECIMALS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\d([.,])\d\d([ \t\n)]|$)"));
static CANADIAN_POSTCODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)\b[A-Z]\d[A-Z] ?\d[A-Z]\d\b"));

impl Locale {
    pub fn of(text: &str, words: &[&str]) -> Self {
        let commas: i32 = DECIMALS
            .captures_iter(text)
            .take(300)
            .map(|it| if &it[1] == "," { 1 } else { -1 })
            .sum();
        let orders = NUMERIC_DATE.captures_iter(text).take(300).map(|it| {
            match (it[1].parse(), it[3].parse()) {
                (Ok(13..=31), Ok(1..=12)) => 1,
                (Ok(1..=12), Ok(13..=31)) => -1,
                _ => i32::from(&it[2] == "."),
            }
        });
        let has = |wanted: &str| words.iter().any(|word| is_among(word, wanted));
        let dollar = [
            (
                "CAD",
                has("cad")
                    || has("hst qst canada") && !has("usd")
                    || CANADIAN_POSTCODE.is_match(text) && !has("usd"),
            ),
            ("AUD", has("aud") || has("abn australia nsw") && !has("usd")),
            ("NZD", has("nzd") || has("zealand") && !has("usd")),
            ("SGD", has("sgd") || has("singapore") && !has("usd")),
            ("HKD", has("hkd") || has("kong") && !has("usd")),
            ("MXN", has("mxn") || has("rfc") && has("factura") && !has("usd")),
            ("MYR", has("sdn") && has("bhd") && !has("usd")),
            ("USD", has("usd") || US_ADDRESS.is_match(text)),
        ];
        let dollar = dollar.into_iter().find(|it| it.1).map(|it| it.0);
        let leans_day_first = commas > 0
            || has(DAY_FIRST_WORDS)
            || text.contains(['€', '£'])
            || dollar.is_some_and(|it| !["USD", "CAD"].contains(&it));
        let (is_day_first, is_order_known) =
            match (orders.sum::<i32>(), leans_day_first, US_ADDRESS.is_match(text)) {
                (votes, ..) if votes != 0 => (votes > 0, true),
                (_, true, true) | (_, false, false) => (!text.contains('$'), false),
                (_, is_day_first, _) => (is_day_first, true),
            };
        Self { has_decimal_comma: commas > 0, is_day_first, is_order_known, dollar }
    }

    /// The currency that a sign or code means, and whether that is sure.
    pub fn currency(&self, sign: &str) -> Option<(&'static str, bool)> {
        let code = match sign {
            "$" => return Some((self.dollar.unwrap_or("USD"), self.dollar.is_some())),
            "€" | "Euro" | "EURO" | "euros" => "EUR",
            "£" => "GBP",
            "¥" => return Some(("JPY", false)),
            "₹" | "Rs" => "INR",
            "RM" => "MYR",
            "US$" => "USD",
            "A$" | "AU$" => "AUD",
            "C$" | "CA$" => "CAD",
            "S$" => "SGD",
            "HK$" => "HKD",
            "NZ$" => "NZD",
            "R$" => "BRL",
            other => other,
        };
        CURRENCIES.split(' ').find(|it| *it == code).map(|code| (code, true))
    }
}
