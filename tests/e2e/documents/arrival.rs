use std::time::Duration;

use serde_json::json;

use super::{ACME, Desk, invoice};
use crate::support::{assert_says, column, eventually};

#[tokio::test]
async fn a_file_that_differs_from_its_checksum_is_not_kept() {
    let desk = Desk::open("").await;
    for wrong in [json!({ "sha256": "00" }), json!({ "size": 2 })] {
        let mut file = json!({ "filename": "a", "data": "YQ==" });
        file.as_object_mut().unwrap().extend(wrong.as_object().unwrap().clone());
        assert_eq!(
            desk.firm
                .grpc(Some(&desk.pat.token), "upload_document", &file)
                .await
                .unwrap_err()
                .reason(),
            "CHECKSUM_MISMATCH"
        );
    }
    assert_says(desk.ingest("", &[]).await["reason"].as_str().unwrap(), "empty");
    assert_eq!(desk.pat.call("list_inbox", json!({})).await["documents"], json!([]));
}

#[tokio::test]
async fn the_watched_folder_waits_for_a_whole_file() {
    let tray = tempfile::tempdir().unwrap();
    let desk = Desk::open(&format!("[intake]\nwatch = '{}'", tray.path().display())).await;
    let bytes = invoice(ACME, "A-1");
    std::fs::write(tray.path().join("slow.pdf"), &bytes[..500]).unwrap();
    std::fs::write(tray.path().join("quick.pdf"), invoice(ACME, "A-2")).unwrap();
    eventually("the whole one is taken", async || {
        tray.path().join("taken/quick.pdf").exists().then_some(())
    })
    .await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(tray.path().join("slow.pdf").exists());
    std::fs::write(tray.path().join("slow.pdf"), &bytes).unwrap();
    let filed = async || {
        Some(column(&desk.sam.call("list_documents", json!({})).await["documents"], "filename"))
            .filter(|it| it.len() == 2)
    };
    assert_eq!(eventually("both are filed", filed).await, ["slow.pdf", "quick.pdf"]);
}

#[tokio::test]
async fn the_queue_survives_a_kill() {
    // An OCR program that hangs the first time keeps the scan in the queue.
    let tools = tempfile::tempdir().unwrap();
    let (program, started) = (tools.path().join("ocr"), tools.path().join("started"));
    std::fs::write(
        &program,
        format!(
            "#!/bin/sh\ncat >/dev/null\n[ -e {0} ] || {{ touch {0}; sleep 5; }}\n",
            started.display()
        ),
    )
    .unwrap();
    std::fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    let mut desk =
        Desk::open(&format!("[intake.limits]\ntesseract = '{}'", program.display())).await;
    let path = desk.save("scan.png", super::reading::picture(100, 100));
    let _sender = desk
        .firm
        .command(&[
            "ingest",
            path.to_str().unwrap(),
            "--client",
            ACME,
            "--server",
            &format!("http://{}", desk.firm.address),
        ])
        .env("CHANCERY_TOKEN", &desk.pat.token)
        .spawn()
        .unwrap();
    eventually("it is being read", async || started.exists().then_some(())).await;
    desk.firm.kill("intake").await;
    desk.firm.restart("intake").await;
    let filed = async || {
        desk.sam
            .try_call("list_documents", json!({}))
            .await
            .ok()
            .filter(|it| it["documents"][0].is_object())
    };
    assert_eq!(
        column(&eventually("it is filed", filed).await["documents"], "filename"),
        ["scan.png"]
    );
}

#[tokio::test]
async fn a_clients_records_and_documents_are_exported() {
    let desk = Desk::open("").await;
    desk.ingest(invoice(ACME, "A-1"), &[]).await;
    desk.sam.task(json!({ "title": "Call", "description": "About paper", "client": 1 })).await;
    let path = desk.firm.path().join("acme.zip");
    let export = ["client", "export", ACME, path.to_str().unwrap()];
    desk.firm.run(&export).await;
    let mut archive = zip::ZipArchive::new(std::fs::File::open(&path).unwrap()).unwrap();
    let mut read = |name| std::io::read_to_string(archive.by_name(name).unwrap()).unwrap();
    assert_eq!(read("documents/1 scan").as_bytes(), invoice(ACME, "A-1"));
    let records = read("client.json");
    assert!(
        records.contains("About paper")
            && records.contains("1080.00")
            && !records.contains("/download/")
    );
    assert_says(&desk.firm.try_run(&export).await.unwrap_err(), "Cannot write");
}
