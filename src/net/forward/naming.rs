//! What a request's headers say of its job.

use hyper::HeaderMap;
use hyper::header::HeaderValue;

use crate::wire::naming::{BAGGAGE, HEADERS, Naming, baggage_of_others};

/// Takes the names out of the headers, so that no upstream gets them. Other baggage stays. A name's own header wins
/// over baggage.
pub fn take_naming(headers: &mut HeaderMap) -> Naming {
    let text = |value: HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let own = Naming::new(HEADERS.map(|header| headers.remove(header).map(text)));
    let list = headers.get_all(BAGGAGE).iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',');
    let Some(others) = baggage_of_others(&list) else { return own };
    match HeaderValue::from_bytes(&others).ok().filter(|others| !others.is_empty()) {
        Some(others) => headers.insert(BAGGAGE, others),
        None => headers.remove(BAGGAGE),
    };
    own.or(Naming::in_baggage(&list))
}
