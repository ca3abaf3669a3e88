use std::fs;

use super::files_found;
use crate::documents::{ACME, Desk};

#[tokio::test]
async fn a_lost_or_damaged_index_is_built_again() {
    let mut desk = Desk::open("").await;
    desk.file(ACME, "lease.txt", "The landlord repairs the roof.").await;
    let folder = desk.firm.path().join("store/search");
    let harms: [fn(&std::path::Path); 4] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::write(file, "not an index".repeat(20)).unwrap(),
        |file| {
            let mut bytes = fs::read(file).unwrap();
            if file.extension().is_some_and(|it| it == "term") {
                bytes.iter_mut().skip(20).take(20).for_each(|byte| *byte ^= 0xff);
            }
            fs::write(file, bytes).unwrap();
        },
    ];
    for harm in harms {
        assert_eq!(files_found(&desk.sam, "roof").await, ["lease.txt"]);
        desk.firm.kill("intake").await;
        let files: Vec<_> = walkdir::WalkDir::new(&folder)
            .into_iter()
            .flatten()
            .filter(|it| it.path().is_file())
            .collect();
        assert!(files.len() > 3);
        files.iter().for_each(|file| harm(file.path()));
        desk.firm.restart("intake").await;
    }
    assert_eq!(files_found(&desk.sam, "roof").await, ["lease.txt"]);

    fs::remove_dir_all(&folder).unwrap();
    desk.file(ACME, "survey.txt", "The roof leaks.").await;
    assert_eq!(files_found(&desk.sam, "roof").await.len(), 2);
}
