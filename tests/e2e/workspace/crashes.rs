use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use super::Office;
use crate::support::eventually;

#[tokio::test]
async fn after_a_kill_each_file_is_whole_and_each_change_has_its_event() {
    let mut office = Office::open().await;
    let content = |number: usize| format!("{number:08}").repeat(10_000);
    for round in 0..6 {
        let (sam, file) = (office.sam.clone(), move |writer| format!("{round}/{writer}"));
        let write = move |writer: usize, number: usize| json!({ "filename": file(writer), "content": content(number), "request_id": format!("{round} {writer} {number}") });
        // Each writer gives the number of the write that got no answer.
        let writers = tokio::spawn(join_all((0..4).map(|writer| {
            let sam = sam.clone();
            async move {
                let mut number = 0;
                while sam.try_call("write_file", write(writer, number)).await.is_ok() {
                    number += 1;
                }
                number
            }
        })));
        eventually("all are writing", async || {
            (0..4).all(|writer| office.root.join(file(writer)).exists()).then_some(())
        })
        .await;
        tokio::time::sleep(Duration::from_millis(50 + 7 * round)).await;
        office.firm.kill("workspace").await;
        let unanswered = writers.await.unwrap();
        office.firm.restart("workspace").await;
        eventually("it answers", async || {
            sam.try_call("write_file", json!({ "filename": "probe", "content": "" })).await.ok()
        })
        .await;

        for (writer, unanswered) in unanswered.into_iter().enumerate() {
            let on_disk = office.get(&file(writer));
            let last: usize = on_disk[..8].parse().unwrap();
            assert!(on_disk == content(last) && (last == unanswered || last + 1 == unanswered));
            let made = office
                .firm
                .events_where(last + 1, |event| {
                    event["inputs"]["filename"] == file(writer) && event["outcome"] == "ok"
                })
                .await;
            assert_eq!(made.len(), last + 1);

            // A retry makes the change only if it was not made before.
            office.put(&file(writer), "a person's");
            sam.call("write_file", write(writer, unanswered)).await;
            assert_eq!(office.get(&file(writer)) == "a person's", last == unanswered);
        }
        assert_eq!(
            office.root.join(round.to_string()).read_dir().unwrap().count(),
            4,
            "a draft is left"
        );
    }
}
