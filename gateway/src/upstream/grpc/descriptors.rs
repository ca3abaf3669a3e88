//! Learns a server's services, by reflection or from a file.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_runtime::{Error, Result};
use prost::Message;
use prost_reflect::{DescriptorPool, ServiceDescriptor};
use prost_types::{DescriptorProto, FileDescriptorProto, FileDescriptorSet};
use serde_json::{Value, json};
use tonic::{Code, Status};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, ServerReflectionResponse, server_reflection_request::MessageRequest,
    server_reflection_response::MessageResponse,
};

use super::Client;
use crate::upstream::Config;

/// Both versions have the same messages.
const REFLECTION: [&str; 2] = [
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];
const MOST_QUESTIONS: usize = 2000;

type Files = BTreeMap<String, FileDescriptorProto>;

fn is_plumbing(service: &str) -> bool {
    service.starts_with("grpc.")
}

impl Client {
    /// The names of the services, and the files as a descriptor set.
    pub async fn describe(&self, config: &Config) -> Result<Value> {
        let (mut services, files) = match &config.descriptor_file {
            Some(path) => {
                let unusable = |cause: &dyn std::fmt::Display| {
                    Error::invalid(format!("{} is not a descriptor set: {cause}.", path.display()))
                };
                let set = FileDescriptorSet::decode(
                    tokio::fs::read(path).await.map_err(|it| unusable(&it))?.as_slice(),
                )
                .map_err(|it| unusable(&it))?;
                (
                    set.file
                        .iter()
                        .flat_map(|file| {
                            file.service.iter().map(|it| qualified(file.package(), it.name()))
                        })
                        .collect(),
                    set.file,
                )
            }
            None => self.reflect().await?,
        };
        services.retain(|name: &String| !is_plumbing(name));
        services.sort();
        Ok(
            json!({ "services": services, "files": BASE64_STANDARD.encode(FileDescriptorSet { file: files }.encode_to_vec()) }),
        )
    }

    async fn ask(
        &self,
        path: &str,
        question: MessageRequest,
    ) -> Result<Option<MessageResponse>, Status> {
        let request =
            ServerReflectionRequest { host: String::new(), message_request: Some(question) };
        let reply = self.send(path, vec![request.encode_to_vec()], None).await?.message().await?;
        Ok(reply.and_then(|it| ServerReflectionResponse::decode(it).ok()?.message_response))
    }

    async fn reflect(&self) -> Result<(Vec<String>, Vec<FileDescriptorProto>)> {
        for path in REFLECTION {
            match self.ask(path, MessageRequest::ListServices(String::new())).await {
                Ok(Some(MessageResponse::ListServicesResponse(list))) => {
                    let services: Vec<_> = list
                        .service
                        .into_iter()
                        .map(|it| it.name)
                        .filter(|it| !is_plumbing(it))
                        .collect();
                    return Ok((
                        services.clone(),
                        self.files_of(path, services).await?.into_values().collect(),
                    ));
                }
                Err(status) if status.code() != Code::Unimplemented => {
                    return Err(self.failure(status));
                }
                _ => {}
            }
        }
        Err(Error::unavailable(
            "It offers no gRPC reflection. Turn that on, or set descriptor_file.",
        ))
    }

    /// Imports are asked for by name, and types that are still missing by theirs: servers often know a file under another path.
    async fn files_of(&self, path: &str, services: Vec<String>) -> Result<Files> {
        let (mut files, mut asked) = (Files::new(), BTreeSet::new());
        let mut questions: Vec<_> =
            services.into_iter().map(MessageRequest::FileContainingSymbol).collect();
        while !questions.is_empty() && asked.len() < MOST_QUESTIONS {
            for question in questions {
                match self.ask(path, question).await {
                    Ok(Some(MessageResponse::FileDescriptorResponse(found))) => {
                        let found = found
                            .file_descriptor_proto
                            .iter()
                            .filter_map(|it| FileDescriptorProto::decode(it.as_slice()).ok());
                        files.extend(found.map(|file| (file.name().to_owned(), file)));
                    }
                    Err(status) if status.code() != Code::NotFound => {
                        return Err(self.failure(status));
                    }
                    _ => {}
                }
            }
            let imports = files
                .values()
                .flat_map(|file| &file.dependency)
                .filter(|name| !files.contains_key(*name) && asked.insert((*name).clone()));
            questions = imports.cloned().map(MessageRequest::FileByFilename).collect();
            if questions.is_empty() {
                let homes =
                    homes(DescriptorPool::global().file_descriptor_protos().chain(files.values()));
                let mut ask_if_missing = |scope: &str, name: &mut String| {
                    let readings = Some(readings(scope, name))
                        .filter(|all| !all.iter().any(|it| homes.contains_key(it)));
                    questions.extend(
                        readings
                            .into_iter()
                            .flatten()
                            .filter(|it| asked.insert(it.clone()))
                            .map(MessageRequest::FileContainingSymbol),
                    );
                };
                files.values_mut().for_each(|file| for_each_reference(file, &mut ask_if_missing));
            }
        }
        Ok(files)
    }
}

fn qualified(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}

/// With the nested ones, each under its full name.
fn messages<'a>(scope: &str, list: &'a [DescriptorProto]) -> Vec<(String, &'a DescriptorProto)> {
    let with_nested = |message: &'a DescriptorProto| {
        let name = qualified(scope, message.name());
        messages(&name, &message.nested_type).into_iter().chain([(name, message)])
    };
    list.iter().flat_map(with_nested).collect()
}

/// The file that defines each type.
fn homes<'a>(files: impl Iterator<Item = &'a FileDescriptorProto>) -> BTreeMap<String, String> {
    let mut homes = BTreeMap::new();
    for file in files {
        let mut names: Vec<_> =
            file.enum_type.iter().map(|it| qualified(file.package(), it.name())).collect();
        for (name, message) in messages(file.package(), &file.message_type) {
            names.extend(
                message
                    .enum_type
                    .iter()
                    .map(|it| qualified(&name, it.name()))
                    .chain([name.clone()]),
            );
        }
        names
            .into_iter()
            .for_each(|name| _ = homes.entry(name).or_insert_with(|| file.name().to_owned()));
    }
    homes
}

/// Calls `visit` with each type name in the file, and the scope in which it is written.
fn for_each_reference(file: &mut FileDescriptorProto, visit: &mut impl FnMut(&str, &mut String)) {
    fn within(
        scope: &str,
        messages: &mut [DescriptorProto],
        visit: &mut impl FnMut(&str, &mut String),
    ) {
        for message in messages {
            let scope = qualified(scope, message.name());
            message
                .field
                .iter_mut()
                .filter_map(|it| it.type_name.as_mut())
                .filter(|it| !it.is_empty())
                .for_each(|name| visit(&scope, name));
            within(&scope, &mut message.nested_type, visit);
        }
    }
    let package = file.package().to_owned();
    within(&package, &mut file.message_type, visit);
    let methods = file.service.iter_mut().flat_map(|it| &mut it.method);
    methods
        .flat_map(|it| [&mut it.input_type, &mut it.output_type])
        .flatten()
        .for_each(|name| visit(&package, name));
}

/// The full names that a reference may mean, innermost first. Some servers write names as a `.proto` does.
fn readings(scope: &str, name: &str) -> Vec<String> {
    if let Some(full) = name.strip_prefix('.') {
        return vec![full.to_owned()];
    }
    let scopes = std::iter::successors(Some(scope), |it| {
        (!it.is_empty()).then(|| it.rsplit_once('.').map_or("", |(outer, _)| outer))
    });
    scopes.map(|scope| qualified(scope, name)).collect()
}

/// With full names, and only the imports that those need: the files of options are the ones that servers most often cannot give.
fn simplified(
    mut file: FileDescriptorProto,
    homes: &BTreeMap<String, String>,
) -> FileDescriptorProto {
    fn drop_extensions(messages: &mut [DescriptorProto]) {
        for message in messages {
            message.extension.clear();
            drop_extensions(&mut message.nested_type);
        }
    }
    drop_extensions(&mut file.message_type);
    let mut used = BTreeSet::new();
    for_each_reference(&mut file, &mut |scope, name| {
        if let Some((full, home)) =
            readings(scope, name).iter().find_map(|it| homes.get_key_value(it))
        {
            *name = format!(".{full}");
            used.insert(home.clone());
        }
    });
    used.remove(file.name());
    // By default an edition has proto2's presence, and its wire format is the same.
    let syntax = file.syntax.take().filter(|it| it != "editions");
    FileDescriptorProto {
        dependency: used.into_iter().collect(),
        syntax,
        extension: Vec::new(),
        public_dependency: Vec::new(),
        weak_dependency: Vec::new(),
        ..file
    }
}

/// The services that can be used, and a remark on each that cannot.
pub fn services(description: &Value) -> Result<(Vec<ServiceDescriptor>, Vec<String>)> {
    let set = BASE64_STANDARD
        .decode(description["files"].as_str().unwrap_or_default())
        .map_err(Error::internal)?;
    // It starts with the well-known types, which a descriptor file often leaves out.
    let (mut pool, files) =
        (DescriptorPool::global(), FileDescriptorSet::decode(set.as_slice())?.file);
    let homes = homes(pool.file_descriptor_protos().chain(&files));
    let mut waiting: Vec<_> =
        files.into_iter().map(|file| (simplified(file, &homes), String::new())).collect();
    // One at a time, so that a faulty file costs only the services that need it.
    loop {
        let before = waiting.len();
        waiting.retain_mut(|(file, fault)| {
            pool.add_file_descriptor_proto(file.clone())
                .map_err(|error| *fault = error.to_string())
                .is_err()
        });
        if waiting.len() == before {
            break;
        }
    }
    let (mut services, mut remarks) = (Vec::new(), Vec::new());
    for name in description["services"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        let own = waiting.iter().find(|(file, _)| {
            file.service.iter().any(|it| qualified(file.package(), it.name()) == name)
        });
        match pool.get_service_by_name(name) {
            Some(service) => services.push(service),
            None => remarks.push(format!(
                "The service {name} is left out: {}.",
                own.map_or("its descriptor is missing", |(_, fault)| fault)
            )),
        }
    }
    Ok((services, remarks))
}
