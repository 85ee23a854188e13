//! What a person types or pastes: codes and the hub's endpoint.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use smm_model::code::Code;
use smm_model::mesh::Endpoint;
use url::{Host, Url};

use crate::{assert_inert, assert_readable, cut, text_of};

/// The bytes are tried as a code, and as the lines inside one, which base64 hides from a fuzzer.
pub fn code(bytes: &[u8]) -> bool {
    let body = URL_SAFE_NO_PAD.encode(bytes);
    let forms = [text_of(bytes), format!("SMMDEV1-{body}"), format!("SMMNODE1-{body}")];
    forms.map(|text| one_code(&text)).contains(&true)
}

fn one_code(text: &str) -> bool {
    let code = match Code::parse(text) {
        Ok(code) => code,
        Err(error) => {
            assert_readable(&error);
            // An error that is one of a few fixed sentences can hold no secret.
            let samples = ["", "x", "SMMDEV1-", &"x".repeat(smm_model::code::MAX_CODE + 1)];
            assert!(
                samples.iter().any(|s| Code::parse(s).err().as_ref() == Some(&error)),
                "{error}"
            );
            return false;
        }
    };
    assert_inert(&code.url);
    assert_inert(&code.token);
    assert!(code.url.starts_with("https://"));
    let clean = code.encode();
    let (head, tail) = clean.split_at(cut(clean.as_bytes()));
    for pasted in [&clean, &format!("\u{feff} \"{head}\r\n  {tail}\"\r\n")] {
        assert!(Code::parse(pasted).is_ok_and(|read| read == code), "{pasted:?}");
    }
    assert!(Code::parse(head).ok().is_none_or(|read| read == code), "its start is another code");
    true
}

pub fn endpoint(bytes: &[u8]) -> bool {
    let parsed = text_of(bytes).parse::<Endpoint>();
    let Ok(endpoint) = parsed.inspect_err(|error| assert_readable(error)) else { return false };
    let written = endpoint.to_string();
    assert_eq!(written.parse().as_ref(), Ok(&endpoint));
    // It goes into a wg-quick file, where anything more could start another setting.
    assert!(written.bytes().all(|b| b.is_ascii_alphanumeric() || b".-:[]".contains(&b)));
    // Codes carry it as a URL. Whether punycode is sound is left to whoever registered the name.
    if !written.contains("xn--") {
        let url = Url::parse(&format!("https://{written}"));
        let url = url.unwrap_or_else(|error| panic!("{written} makes no URL: {error}"));
        assert_eq!(url.port_or_known_default(), Some(endpoint.port().get()));
        match url.host().expect("an https URL has a host") {
            Host::Domain(name) => assert_eq!(name, endpoint.host()),
            Host::Ipv4(address) => assert_eq!(endpoint.host().parse(), Ok(address), "{written}"),
            Host::Ipv6(address) => assert_eq!(endpoint.host().parse(), Ok(address), "{written}"),
        }
    }
    true
}
