//! Whole papers against a roster, where a plain reading would pick the wrong client.

use crate::{
    matching::{Client, Roster, is_distinctive},
    read::{Limits, Reader},
    study,
};

const CLIENTS: [(&str, &str, &str); 4] = [
    ("Wrenfield Haulage Inc", "98-7654321", "900 Depot Way, Reno, NV 89502"),
    ("Tom Avery", "222-33-4444", "5 Oak Lane, Dayton, OH 45402"),
    ("Larch Brewing Co", "", ""),
    ("Quayside Dental LLC", "31-4159265", "14 Pier Road, Portland, ME 04101"),
];

/// A bar stands for a line break.
fn filed_to(paper: &str) -> Option<&'static str> {
    let clients = CLIENTS.iter().zip(0..).map(|((name, tax_id, address), id)| Client {
        id,
        name: (*name).into(),
        tax_id: (*tax_id).into(),
        address: (*address).into(),
        ..Client::default()
    });
    let (limits, mut on_progress) = (Limits::default(), || ());
    let bytes = paper.replace('|', "\n").into_bytes();
    let read = study(&mut Reader::new(&limits, &mut on_progress), bytes).ok().unwrap();
    let verdict = Roster::new(clients.collect()).judge(&read.extraction, &read.pages);
    verdict.decision.ok().map(|id| CLIENTS[id as usize].0)
}

#[test]
fn the_whole_address_block_says_who_is_billed() {
    let (haulage, avery) = (Some(CLIENTS[0].0), Some(CLIENTS[1].0));
    for (block, expected) in [
        ("Tom Avery|5 Oak Lane|Dayton, OH 45402", avery),
        ("Tom Avery|c/o Stranger LLP|5 Oak Lane", avery),
        ("Ida Bell|Wrenfield Haulage Inc|900 Depot Way", haulage),
        ("Accounts Payable|Wrenfield Haulage Inc|900 Depot Way", haulage),
        ("Wrenfield Haulage Inc|Ida Bell|900 Depot Way", haulage),
        ("Tom Avery|Wrenfield Haulage Inc|900 Depot Way", haulage),
        ("Tom Avery|President|Stranger Inc|8 Hill Road", None),
        ("Tom Avery|77 Birch Ave|Miami, FL 33101", None),
        ("Tom Avery LLC", None),
        ("Larch Brewing Co|Employee Pension Trust|1 Fund St", None),
        ("Wrenfield Haulage Inc|Tax ID: 11-2223334|4 Wharf St", None),
    ] {
        let paper = format!("Apex Inc|INVOICE|Invoice No: A-1034||Bill To:|{block}||Total $534.00");
        assert_eq!(filed_to(&paper), expected, "{block}");
    }
}

#[test]
fn papers_go_to_whom_they_are_about() {
    let w2 = |id| format!("Form W-2 Wage and Tax Statement 2025|{id}|Employee: Tom Avery");
    for (paper, expected) in [
        ("Vendor list||Name, EIN, Paid|Quayside Dental LLC, 31-4159265, 4000.00", None),
        (&w2("SSN: 555-44-1122"), None),
        (
            &w2("a Employee's social security number 222-33-4444|b Employer number 11-7654321"),
            Some("Tom Avery"),
        ),
        (
            "Larch Brewing Co|9 Hop Lane||PURCHASE ORDER|PO Number: PO-5513||To:|Wrenfield Haulage Inc|900 Depot Way||Total $1,200.00",
            Some("Larch Brewing Co"),
        ),
        (
            "Summit Bank|100 Bank Street|Omaha, NE 68102||Quayside Dental LLC|14 Pier Road|Portland, ME 04101||Checking Statement|Beginning Balance $10.00|Ending Balance $9.00",
            Some("Quayside Dental LLC"),
        ),
        (
            "Pine & Co CPAs||January 12, 2026||Tom Avery|5 Oak Lane|Dayton, OH 45402||Dear Mr. Avery,||This letter confirms the terms of our engagement.",
            Some("Tom Avery"),
        ),
    ] {
        assert_eq!(filed_to(paper), expected, "{paper}");
    }
}

#[test]
fn a_name_that_many_could_bear_is_not_distinctive() {
    for name in ["Accounts Payable", "The Manager", "Ms. Avery", "Sir or Madam", "Buchhaltung"] {
        assert!(!is_distinctive(name), "{name}");
    }
    for name in ["Oakworks", "Ms. Ida Avery", "Payable Systems Ltd", "The Larches"] {
        assert!(is_distinctive(name), "{name}");
    }
}
