//! The job and the tenant that a request names in its headers.

use hyper::HeaderMap;
use hyper::header::HeaderValue;
use percent_encoding::percent_decode;

use crate::domain::id::{InvalidId, TenantId};

const BAGGAGE: &str = "baggage";
/// Each name's own header, and its key in W3C baggage.
const JOB: (&str, &str) = ("mcpops-session", "mcpops.session");
const TENANT: (&str, &str) = ("mcpops-tenant", "mcpops.tenant");

#[derive(Debug, Default, PartialEq)]
pub struct Naming {
    pub job: Option<String>,
    pub tenant: Option<TenantId>,
}

impl Naming {
    /// Takes the names out of the headers, so that no upstream gets them. Other baggage stays.
    pub fn take(headers: &mut HeaderMap) -> Result<Naming, InvalidId> {
        let job = take_job(headers);
        Ok(Naming { job, tenant: take(headers, TENANT).map(|tenant| tenant.parse()).transpose()? })
    }
}

/// Takes only the job's name out of the headers.
pub fn take_job(headers: &mut HeaderMap) -> Option<String> {
    take(headers, JOB)
}

/// A name's own header wins over baggage.
fn take(headers: &mut HeaderMap, (header, key): (&str, &str)) -> Option<String> {
    let own = headers.remove(header).map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
    let in_baggage = take_from_baggage(headers, key);
    own.into_iter().chain(in_baggage).find(|name| !name.is_empty())
}

fn take_from_baggage(headers: &mut HeaderMap, key: &str) -> Option<String> {
    let value_of = |member: &[u8]| {
        let value = member.trim_ascii().strip_prefix(key.as_bytes())?.trim_ascii().strip_prefix(b"=")?;
        let without_properties = value.split(|byte| *byte == b';').next()?;
        Some(percent_decode(without_properties.trim_ascii()).decode_utf8_lossy().into_owned())
    };
    let members = || headers.get_all(BAGGAGE).iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    let value = members().find_map(value_of)?;
    let others = members().filter(|member| value_of(member).is_none()).collect::<Vec<_>>().join(&b',');
    match HeaderValue::from_bytes(others.trim_ascii()).ok().filter(|others| !others.is_empty()) {
        Some(others) => headers.insert(BAGGAGE, others),
        None => headers.remove(BAGGAGE),
    };
    Some(value)
}
