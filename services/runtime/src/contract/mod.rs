//! The `.proto` files, compiled once into the rules that validation, audit and MCP all read.

mod client_ids;
pub mod json;
mod shape;
mod validate;

use std::{collections::HashMap, sync::LazyLock};

use chancery_proto::options::{Access, RpcRules};
use heck::ToSnakeCase;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, FileDescriptor, MethodDescriptor};
use prost_types::method_options::IdempotencyLevel;

pub use self::{
    client_ids::ClientIdFields,
    shape::{Field, FieldKind, Shape},
    validate::MOST_ITEMS,
};

static CONTRACT: LazyLock<Contract> = LazyLock::new(Contract::compile);

pub fn contract() -> &'static Contract {
    &CONTRACT
}

pub struct Contract {
    rpcs: Vec<Rpc>,
    by_path: HashMap<String, usize>,
    /// By the full name of each reply message that can hold a client id.
    client_id_fields: HashMap<String, ClientIdFields>,
}

pub struct Rpc {
    pub descriptor: MethodDescriptor,
    pub uri: http::Uri,
    /// The name in snake_case, as tools and audit events spell it.
    pub action: String,
    pub description: String,
    pub rules: RpcRules,
    pub read_only: bool,
    pub request: Shape,
    pub response: Shape,
    pub(crate) reply_client_ids: ClientIdFields,
    /// The request's defaults, encoded. In protobuf the last value wins, so these go in front.
    pub(crate) defaults: Vec<u8>,
    /// The name of the request field that holds the record's id.
    pub(crate) record_field: String,
}

impl Contract {
    fn compile() -> Self {
        let pool = DescriptorPool::decode(chancery_proto::DESCRIPTORS)
            .expect("the build checked the descriptors");
        let methods = pool.services().flat_map(|service| service.methods().collect::<Vec<_>>());
        let mut client_id_fields = HashMap::new();
        let rpcs: Vec<_> =
            methods.map(|method| Rpc::compile(method, &mut client_id_fields)).collect();
        let by_path = rpcs
            .iter()
            .enumerate()
            .map(|(index, rpc)| (rpc.uri.path().to_owned(), index))
            .collect();
        Self { rpcs, by_path, client_id_fields }
    }

    pub(crate) fn get_client_id_fields(&self, message_name: &str) -> Option<&ClientIdFields> {
        self.client_id_fields.get(message_name)
    }

    pub fn rpcs(&self) -> &[Rpc] {
        &self.rpcs
    }

    pub fn find_rpc(&self, action: &str) -> Option<&Rpc> {
        self.rpcs.iter().find(|rpc| rpc.action == action)
    }

    pub fn at(&self, path: &str) -> Option<&Rpc> {
        self.by_path.get(path).map(|index| &self.rpcs[*index])
    }

    pub fn toolsets(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.rpcs.iter().map(|rpc| rpc.rules.toolset.as_str()).collect();
        names.retain(|name| !name.is_empty());
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl Rpc {
    fn compile(
        descriptor: MethodDescriptor,
        client_id_fields: &mut HashMap<String, ClientIdFields>,
    ) -> Self {
        let rules: RpcRules =
            option(&descriptor.options(), descriptor.parent_pool(), "chancery.options.v1.rpc");
        let path = format!("/{}/{}", descriptor.parent_service().full_name(), descriptor.name());
        let idempotency =
            descriptor.method_descriptor_proto().options.as_ref().map(|it| it.idempotency_level());
        let request = Shape::compile(descriptor.input());
        let response = Shape::compile(descriptor.output());
        Self {
            uri: path.parse().expect("protobuf names are valid in a path"),
            action: descriptor.name().to_snake_case(),
            description: comment(&descriptor.parent_file(), descriptor.path()),
            read_only: idempotency == Some(IdempotencyLevel::NoSideEffects),
            defaults: request.defaults().encode_to_vec(),
            record_field: format!("{}_id", rules.record),
            reply_client_ids: ClientIdFields::compile(&response, client_id_fields),
            response,
            request,
            rules,
            descriptor,
        }
    }

    /// Whether any request of this RPC is a write.
    pub fn may_write(&self) -> bool {
        !self.read_only || self.request.fields.iter().any(|field| field.rules.makes_write)
    }

    /// Whether this `request` is a write.
    pub fn is_write(&self, request: &DynamicMessage) -> bool {
        let mut fields = self.request.fields.iter();
        !self.read_only
            || fields.any(|field| field.rules.makes_write && request.has_field(&field.descriptor))
    }

    /// Names a read's write form for an error message, such as "extract_document with `refresh`".
    pub fn name_write_variant(&self) -> String {
        let fields = self.request.fields.iter().filter(|field| field.rules.makes_write);
        let names: Vec<_> = fields.map(Field::name).collect();
        format!("{} with `{}`", self.action, names.join("` or `"))
    }

    /// The one address under `/mcp` that offers it, or nothing for the usual ones.
    pub fn endpoint(&self) -> &str {
        self.rules.tool.as_ref().map_or("", |tool| &tool.endpoint)
    }

    /// Only Chancery's own services call it, and it leaves no event.
    pub fn is_internal(&self) -> bool {
        self.rules.access() == Access::Internal
    }
}

fn option<T: Message + Default>(options: &DynamicMessage, pool: &DescriptorPool, name: &str) -> T {
    let extension = pool.get_extension_by_name(name).expect("options.proto declares the extension");
    let value = options.get_extension(&extension);
    value.as_message().and_then(|rules| rules.transcode_to().ok()).unwrap_or_default()
}

/// The leading comment, on one line.
fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let mut locations =
        file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let text = locations
        .find(|location| location.path == path)
        .map_or("", |location| location.leading_comments());
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
