use std::{env, error::Error, fs, path::PathBuf};

use protox::{
    prost::Message,
    prost_reflect::{DescriptorPool, DynamicMessage, Value},
};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=chancery");
    let mut files = Vec::new();
    for package in fs::read_dir("chancery")? {
        for file in fs::read_dir(package?.path().join("v1"))? {
            files.push(file?.path());
        }
    }
    files.sort();

    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(files)?;

    // Encoded by protox itself, because a trip through prost-types drops the custom options.
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(
        out_dir.join("descriptors.bin"),
        keep_only_comments(&compiler.encode_file_descriptor_set())?,
    )?;

    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names().bytes([".chancery.audit"]);
    tonic_prost_build::configure()
        .build_transport(false)
        .compile_fds_with_config(compiler.file_descriptor_set(), config)?;
    for entry in fs::read_dir(&out_dir)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            fs::write(&path, lift_decoding_limit(fs::read_to_string(&path)?)?)?;
        }
    }
    Ok(())
}

/// The call stack enforces `limits.request_bytes`. tonic would add a 4 MiB limit of its own to
/// each server and client, and its generator has no option for that.
fn lift_decoding_limit(mut code: String) -> Result<String, Box<dyn Error>> {
    let has_service = code.contains("tonic::");
    for (default, unlimited) in [
        ("max_decoding_message_size: None", "max_decoding_message_size: Some(usize::MAX)"),
        ("Grpc::new(inner);", "Grpc::new(inner).max_decoding_message_size(usize::MAX);"),
    ] {
        code = code.replace(default, unlimited);
        if has_service && !code.contains(unlimited) {
            return Err(format!("tonic's generated code no longer contains `{default}`").into());
        }
    }
    Ok(code)
}

/// Source info gives the place of every token, and each start would decode it all. Only Chancery's own comments are of use.
fn keep_only_comments(encoded: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
    let shape =
        DescriptorPool::decode(encoded)?.get_message_by_name("google.protobuf.FileDescriptorSet");
    let mut set =
        DynamicMessage::decode(shape.ok_or("descriptor.proto is not imported")?, encoded)?;
    for file in list(&mut set, "file").iter_mut().filter_map(Value::as_message_mut) {
        let is_own = file
            .get_field_by_name("package")
            .is_some_and(|it| it.as_str().is_some_and(|it| it.starts_with("chancery.")));
        if let Some(Value::Message(info)) = file.get_field_by_name_mut("source_code_info") {
            list(info, "location").retain(|location| {
                is_own
                    && location
                        .as_message()
                        .is_some_and(|it| it.has_field_by_name("leading_comments"))
            });
        }
    }
    Ok(set.encode_to_vec())
}

fn list<'a>(message: &'a mut DynamicMessage, field: &str) -> &'a mut Vec<Value> {
    message.get_field_by_name_mut(field).and_then(Value::as_list_mut).expect("a repeated field")
}
