//! Where the hosts keep their MCP servers, for the user and for the project in the current folder.

use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::host::folders::{folder_in, project_folders};
use crate::host::{HOSTS, Host};

/// The path of a config, and the host that reads it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    #[serde(rename = "app", serialize_with = "write_host", deserialize_with = "read_host")]
    pub host: &'static dyn Host,
    pub path: PathBuf,
}

/// Every place that may hold a config. Most do not exist.
pub fn places() -> Vec<Place> {
    let mut places = Vec::new();
    for &host in HOSTS {
        places.extend(host.user_configs().into_iter().map(|path| Place { host, path }));
    }
    let home = folder_in("HOME").and_then(|home| home.canonicalize().ok());
    for folder in std::env::current_dir().iter().flat_map(|here| project_folders(here)) {
        for &host in HOSTS {
            let files = host.project_configs(home.as_deref() == Some(folder));
            places.extend(files.iter().map(|file| Place { host, path: folder.join(file) }));
        }
    }
    places
}

fn write_host<S: Serializer>(host: &&'static dyn Host, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(host.backup_name())
}

fn read_host<'de, D: Deserializer<'de>>(deserializer: D) -> Result<&'static dyn Host, D::Error> {
    let name = String::deserialize(deserializer)?;
    HOSTS.iter().copied().find(|host| host.backup_name() == name).ok_or_else(|| D::Error::custom("unknown host"))
}
