use serde_json::{Value, json};

use super::reading::zipped;
use crate::support::{Folder, assert_has, assert_says, column};

async fn import(
    folder: &Folder,
    bytes: impl AsRef<[u8]>,
    flags: &[&str],
) -> Result<String, String> {
    let path = folder.path().join("list");
    std::fs::write(&path, bytes).unwrap();
    folder.try_run(&[&["client", "import", path.to_str().unwrap()], flags].concat()).await
}

async fn office() -> Folder {
    let folder = Folder::new("");
    folder.run(&["user", "add", "sam@firm.example", "--role", "assistant"]).await;
    folder
}

fn workbook(rows: &[&[&str]]) -> Vec<u8> {
    let cells = |row: &[&str]| {
        row.iter()
            .map(|text| format!("<c t='inlineStr'><is><t>{text}</t></is></c>"))
            .collect::<String>()
    };
    let rows: String = rows.iter().map(|row| format!("<row>{}</row>", cells(row))).collect();
    let links = |kind, target| {
        format!(
            "<Relationships><Relationship Id='r1' Type='http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}' Target='{target}'/></Relationships>"
        )
    };
    zipped(&[
        ("_rels/.rels", &links("officeDocument", "xl/workbook.xml")),
        (
            "xl/workbook.xml",
            "<workbook xmlns:r='r'><sheets><sheet name='A' sheetId='1' r:id='r1'/></sheets></workbook>",
        ),
        ("xl/_rels/workbook.xml.rels", &links("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/worksheets/sheet1.xml",
            &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ),
    ])
}

#[tokio::test]
async fn a_list_gives_the_same_clients_however_it_was_saved() {
    let clean = "name,aliases,tax_id,address,contacts,team\n\"Müller, Roe GmbH\",MR;Roe,12-3,\"1 Way, Ulm\",\"Jo, jo@x.example\",sam@firm.example\nBirch plc,,,,,\n";
    let messy = "\u{feff}Our clients;;\r\n\r\n Team ;Notes;Client Name;AKA;Tax ID;Street;City;Contact;E-mail\r\nSAM@firm.example;x;Müller, Roe GmbH ;MR|Roe;12-3;1 Way;Ulm;Jo;jo@x.example\r\n;;;\r\n;;Birch plc\r\n";
    let sheet = workbook(&[
        &["Clients"],
        &["NAME", "Aliases", "EIN", "Address", "Contacts", "Team"],
        &[
            "Müller, Roe GmbH",
            "MR; Roe",
            "12-3",
            "1 Way, Ulm",
            "Jo, jo@x.example",
            "sam@firm.example",
        ],
        &["Birch plc"],
    ]);
    let mut results: Vec<Value> = Vec::new();
    for file in [clean.into(), messy.into(), sheet] {
        let folder = office().await;
        assert_says(&import(&folder, &file, &["--dry-run"]).await.unwrap(), "2 added");
        assert_eq!(import(&folder, &file, &[]).await.unwrap(), "2 added, 0 updated, 0 unchanged.");
        assert_eq!(import(&folder, clean, &[]).await.unwrap(), "0 added, 0 updated, 2 unchanged.");
        results.push(folder.json(&["client", "list"]).await);
    }
    assert_has(
        &results[0][0],
        json!({ "aliases": ["MR", "Roe"], "team": ["sam@firm.example"], "contacts": ["Jo, jo@x.example"] }),
    );
    assert!(results.iter().all(|it| *it == results[0]), "{results:?}");
}

#[tokio::test]
async fn a_faulty_list_names_its_rows_and_changes_nothing() {
    let folder = office().await;
    let refusal = import(
        &folder,
        "name,tax id,team\r\nAcme,1,\r\n\r\n,2,\r\nBirch,1,\r\nCedar,,nobody@firm.example\r\n",
        &[],
    )
    .await
    .unwrap_err();
    for problem in ["Row 4: it has no name", "Row 5: its tax id is that of \"Acme\"", "Row 6: "] {
        assert_says(&refusal, problem);
    }
    assert_says(
        &import(&folder, "name,ein\nAcme, Inc,1\n", &[]).await.unwrap_err(),
        "Row 2 has more values",
    );
    assert_says(&import(&folder, b"name\nM\xfcller\n", &[]).await.unwrap_err(), "CSV UTF-8");
    assert_says(&import(&folder, "Acme\nBirch\n", &[]).await.unwrap_err(), "headed `name`");
    assert_eq!(folder.json(&["client", "list"]).await, json!([]));
}

#[tokio::test]
async fn namesakes_at_two_addresses_are_not_merged() {
    let list = "name,address\nSam Reed,1 Ash St\nSam Reed,9 Birch Rd\n";
    assert_says(&import(&office().await, list, &[]).await.unwrap_err(), "Row 3: row 2 gives");
}

async fn list_contacts(directory: &Folder) -> Vec<Value> {
    column(&directory.json(&["client", "list"]).await, "contacts")
}

#[tokio::test]
async fn a_dry_run_lists_every_change_with_the_old_value() {
    let directory = office().await;
    let unchanged_rows: String = (1..=20).map(|number| format!("Client {number},,,\n")).collect();
    let list = format!("name,address,iban,team\n{unchanged_rows}Acme,1 Ash St,,\n");
    import(&directory, &list, &[]).await.unwrap();
    directory.run(&["client", "update", "Acme", "--address", "9 Birch Rd"]).await;

    let list = list.replace("1 Ash St,,", "1 Ash St,DE89,sam") + "Cedar,5 Elm Way,,\n";
    assert_eq!(
        import(&directory, &list, &["--dry-run"]).await.unwrap(),
        "Row 22: update Acme (id 21)\n  address: 9 Birch Rd -> 1 Ash St\n  accounts: DE89\n  team: sam@firm.example\n\
         Row 23: add Cedar\n  address: 5 Elm Way\n\
         1 added, 1 updated, 20 unchanged. Nothing was changed, since this is a dry run."
    );
    assert_has(
        &directory.json(&["client", "list"]).await[20],
        json!({ "address": "9 Birch Rd", "version": 2 }),
    );
    import(&directory, &list, &[]).await.unwrap();
    assert_has(
        &directory.json(&["client", "list"]).await[20],
        json!({ "address": "1 Ash St", "version": 3 }),
    );
}

#[tokio::test]
async fn namesakes_with_different_email_addresses_are_different_clients() {
    let directory = Folder::new("");
    let list = "name,email,address\nJohn Smith,john@mail.example,1 Ash St\nJohn Smith,js@mail.example,1 Ash St\n\
                Acme Ltd,jo@acme.example,\nAcme Ltd,al@acme.example,\n";
    assert_eq!(import(&directory, list, &[]).await.unwrap(), "3 added, 0 updated, 0 unchanged.");
    assert_eq!(import(&directory, list, &[]).await.unwrap(), "0 added, 0 updated, 3 unchanged.");
    assert_eq!(
        list_contacts(&directory).await,
        [
            json!(["john@mail.example"]),
            json!(["js@mail.example"]),
            json!(["jo@acme.example", "al@acme.example"])
        ]
    );
    let third = "name,email\nJohn Smith,third@mail.example\n";
    assert_says(
        &import(&directory, third, &["--dry-run"]).await.unwrap(),
        "Another client has this name",
    );
    assert_says(
        &import(&directory, "name\nJohn Smith\n", &[]).await.unwrap_err(),
        "Row 2: several clients",
    );
}

#[tokio::test]
async fn a_row_updates_the_namesake_whose_details_it_shares_in_any_row_order() {
    let directory = Folder::new("");
    import(&directory, "name,address\nAnn Lee,1 Ash St\n", &[]).await.unwrap();
    let list = "name,email,address\nAnn Lee,new@mail.example,9 Birch Rd\nAnn Lee,ann@mail.example,1 Ash St\n";
    assert_eq!(import(&directory, list, &[]).await.unwrap(), "1 added, 1 updated, 0 unchanged.");
    let changed_email = "name,email,address\nAnn Lee,lee@mail.example,1 Ash St\n";
    import(&directory, changed_email, &[]).await.unwrap();
    assert_eq!(
        list_contacts(&directory).await,
        [json!(["ann@mail.example", "lee@mail.example"]), json!(["new@mail.example"])]
    );
}

#[tokio::test]
async fn rows_for_an_organizations_contacts_merge_and_people_with_other_phones_do_not() {
    let directory = Folder::new("");
    let list = "name,contact,email,phone\nLane Bakery,Jo Park,jo@lane.example,555-0101\nLane Bakery,Al Roe,al@lane.example,555-0102\n\
                Ann Lee,,,555-0103\nAnn Lee,,,555-0104\n";
    assert_eq!(import(&directory, list, &[]).await.unwrap(), "3 added, 0 updated, 0 unchanged.");
    assert_eq!(import(&directory, list, &[]).await.unwrap(), "0 added, 0 updated, 3 unchanged.");
    assert_eq!(
        column(&directory.json(&["client", "list"]).await, "name"),
        ["Lane Bakery", "Ann Lee", "Ann Lee"]
    );
}

#[tokio::test]
async fn a_shared_public_mail_provider_does_not_merge_namesakes() {
    let directory = crate::support::Folder::new("");
    let path = directory.path().join("clients.csv");
    std::fs::write(&path, "name,email\nSmith & Co,a@gmail.com\nSmith & Co,b@gmail.com\n").unwrap();
    directory.run(&["client", "import", path.to_str().unwrap()]).await;
    let clients = directory.json(&["call", "list_clients"]).await["clients"].take();
    assert_eq!(crate::support::column(&clients, "name"), ["Smith & Co", "Smith & Co"]);
}
