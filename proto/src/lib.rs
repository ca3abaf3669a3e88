//! The messages, clients and servers generated from `chancery/*/v1/*.proto`.

/// Every file's descriptor, with its comments and options.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Generated code refers to other packages by their full paths; everyone else leaves out the `v1`.
macro_rules! packages {
    ($($name:ident),*) => {
        mod generated {
            $(pub mod $name {
                pub mod v1 {
                    include!(concat!(env!("OUT_DIR"), "/chancery.", stringify!($name), ".v1.rs"));
                }
            })*
        }
        $(pub use generated::$name::v1 as $name;)*
    };
}

packages!(audit, cases, directory, intake, options, query, runtime, tasks, weather, workspace);
