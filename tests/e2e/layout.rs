//! Which crate may depend on which.

use std::process::Command;

use serde_json::Value;

use crate::support::column;

#[test]
fn crates_depend_only_downwards() {
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    assert!(packages.len() > 1);
    for package in packages.iter().filter(|package| package["name"] != "chancery") {
        let name = package["name"].as_str().unwrap();
        let allowed: &[&str] = match name {
            "chancery-proto" | "chancery-paper" | "chancery-search" => &[],
            "chancery-intake" => {
                &["chancery-paper", "chancery-proto", "chancery-runtime", "chancery-search"]
            }
            "chancery-runtime" => &["chancery-proto"],
            _ => &["chancery-proto", "chancery-runtime"],
        };
        for dependency in column(&package["dependencies"], "name").iter().filter_map(Value::as_str)
        {
            assert!(
                !dependency.starts_with("chancery") || allowed.contains(&dependency),
                "{name} depends on {dependency}"
            );
        }
        assert!(
            !column(&package["targets"], "kind").contains(&["bin"].into()),
            "a second binary breaks `cargo install --git`"
        );
    }
}
