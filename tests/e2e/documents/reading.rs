use std::io::{Cursor, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_paper::samples::pdf;
use serde_json::json;

use super::{ACME, Desk, id_of, invoice, invoice_text};
use crate::support::{
    Folder, assert_has, assert_says,
    provider::{Canned, Provider},
};

pub fn picture(width: u32, height: u32) -> Vec<u8> {
    let mut png = Cursor::new(Vec::new());
    image::GrayImage::new(width, height).write_to(&mut png, image::ImageFormat::Png).unwrap();
    png.into_inner()
}

pub fn zipped(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn ubl(number: &str, total: &str) -> String {
    format!(
        "<Invoice xmlns='urn:oasis:names:specification:ubl:schema:xsd:Invoice-2'><ID>{number}</ID><IssueDate>2026-03-04</IssueDate>\
         <AccountingCustomerParty><Party><PartyName><Name>{ACME}</Name></PartyName></Party></AccountingCustomerParty>\
         <LegalMonetaryTotal><TaxInclusiveAmount>{total}</TaxInclusiveAmount></LegalMonetaryTotal></Invoice>"
    )
}

#[tokio::test]
async fn one_invoice_reads_the_same_in_every_format() {
    let desk = Desk::open("").await;
    let cells = |line: &str| {
        line.split('\t')
            .map(|cell| format!("<tc><p><r><t>{cell}</t></r></p></tc>"))
            .collect::<String>()
    };
    let word: String =
        invoice_text(ACME, "A-1").lines().map(|line| format!("<tr>{}</tr>", cells(line))).collect();
    let attached = BASE64_STANDARD.encode(invoice(ACME, "A-2"));
    let files = [
        zipped(&[("word/document.xml", &format!("<document><tbl>{word}</tbl></document>"))]),
        format!(
            "From: a@mill.example\r\nTo: Zanzibar Spice Company <z@firm.example>\r\nContent-Type: multipart/mixed; boundary=x\r\n\r\n--x\r\n\r\nAttached.\r\n\
             --x\r\nContent-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n{attached}\r\n--x--"
        )
        .into(),
        ubl("A-3", "1080").into(),
        format!("Rechnung Nr.;A-4\r\nDatum;04.03.2026\r\nKunde;{ACME}\r\nGesamtbetrag;\"1.080,00\"\r\n").into(),
        [0xff, 0xfe].into_iter().chain(invoice_text(ACME, "A-5").encode_utf16().flat_map(u16::to_le_bytes)).collect(),
    ];
    for file in files {
        let line = desk.ingest(file, &[]).await;
        assert_has(&line, json!({ "status": "filed", "client": ACME }));
        assert_eq!(
            [&desk.field(&line, "total").await["value"], &desk.field(&line, "date").await["value"]],
            ["1080.00", "2026-03-04"],
            "{line}"
        );
    }
}

#[tokio::test]
async fn xml_in_a_pdf_is_held_against_the_page() {
    let desk = Desk::open("").await;
    let with_xml = |number, total| {
        let (xml, file) = (ubl(number, total), String::from_utf8(invoice(ACME, number)).unwrap());
        let objects = format!(
            "90 0 obj\n<< /Length {} >>\nstream\n{xml}\nendstream\nendobj\ntrailer\n<< /Root 1 0 R >>\n%%EOF",
            xml.len()
        );
        file.split("xref")
            .next()
            .unwrap()
            .replace("/Type /Catalog", "/Type /Catalog /AF [<< /EF << /F 90 0 R >> >>]")
            + &objects
    };
    let agreeing = desk.ingest(with_xml("A-1", "1080.0"), &[]).await;
    assert_has(
        &desk.field(&agreeing, "total").await,
        json!({ "value": "1080.00", "confidence": 0.99 }),
    );
    let differing = desk.ingest(with_xml("A-2", "9080.00"), &[]).await;
    assert_says(differing["reason"].as_str().unwrap(), "disagree about the total");
    assert_has(
        &desk.field(&differing, "total").await,
        json!({ "value": "1080.00", "confidence": 0.5 }),
    );
}

#[tokio::test]
async fn what_cannot_be_read_is_kept_with_its_reason() {
    let desk = Desk::open("[intake.limits]\npages = 2\nunpacked_bytes = 100000\nimage_pixels = 1000000\ntesseract = 'no-such-program'").await;
    let deep = format!("<document>{}{}</document>", "<p>".repeat(14_000), "</p>".repeat(14_000));
    let files = [
        (b"%PDF-1.7\nnothing".to_vec(), "damaged"),
        (pdf(&["1", "2", "3"]), "limit of 2 pages"),
        (zipped(&[("word/document.xml", &" ".repeat(200_000))]), "100000 bytes"),
        (picture(1001, 1000), "1 megapixels"),
        (picture(100, 100), "Tesseract is not installed"),
        (vec![0, 1, 2, 3], "not supported"),
        (zipped(&[("word/document.xml", &deep)]), ""),
    ];
    for (file, reason) in files {
        let line = desk.ingest(file, &[]).await;
        assert!(
            line["status"] == "review" && line["reason"].as_str().unwrap().contains(reason),
            "{line}"
        );
    }
    assert_says(&desk.pat.fail("read_document", json!({ "document_id": 1 })).await, "damaged");
    desk.firm.run(&["document", "file", "6", ACME]).await;
    assert_eq!(desk.ingest(invoice(ACME, "A-1"), &[]).await["status"], "filed");
}

#[tokio::test]
async fn claude_helps_only_with_what_the_document_shows_and_never_files() {
    let provider = Provider::start().await;
    let desk =
        Desk::open(&format!("[intake.claude]\napi_key = 'k3y'\nurl = '{}'", provider.url)).await;
    let answer = |input| {
        Canned::Reply(200, json!({ "role": "assistant", "stop_reason": "tool_use", "content": [{ "type": "tool_use", "name": "record_fields", "input": input }] }).to_string())
    };
    provider.will_give([
        answer(json!({ "recipient": ACME, "due_date": "2030-01-01", "sure": true })),
        answer(json!({ "due_date": "2026-05-02", "sure": true })),
    ]);
    let line = desk
        .ingest(
            invoice_text("", "A-1")
                + &format!("\nWe did this for {ACME} and hope to hear by 2nd May 2026."),
            &[],
        )
        .await;
    assert_eq!(line["status"], "review");
    assert_eq!(
        [
            &desk.field(&line, "recipient").await["value"],
            &desk.field(&line, "due_date").await["value"]
        ],
        [ACME, "2026-05-02"]
    );
    let [small, large] = &provider.requests()[..] else { panic!("{:?}", provider.requests()) };
    assert!(
        ["/v1/messages", "k3y", "anthropic-version", "haiku"].iter().all(|it| small.contains(it))
            && large.contains("sonnet")
    );

    provider.will_give([Canned::Reply(529, String::new())]);
    let line = desk.ingest(invoice(ACME, "A-2"), &[]).await;
    assert_eq!(desk.sam.call("extract_document", id_of(&line)).await["doc_type"], "invoice");
}

#[tokio::test]
#[ignore = "needs Tesseract; the team suite runs it"]
async fn the_built_in_set_meets_its_targets() {
    let report = Folder::new("").json(&["eval"]).await;
    assert!(
        report["documents"].as_u64().unwrap() >= 60 && report["wrong_filings"] == 0,
        "{report}"
    );
}
