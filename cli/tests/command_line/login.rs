use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;
use smm_model::code::{Code, CodeKind};
use smm_model::mesh::Network;

use crate::hub::{Hub, outcome, parsed, status};

#[test]
fn what_is_no_login_code_is_named_and_never_repeated() {
    let (whole, of_node) = (code(CodeKind::Device), code(CodeKind::Node));
    let utf16 = format!("\u{feff}{of_node}\r\n");
    for (pasted, said) in [
        (Vec::new(), "no code was given"),
        (b"SECRET".into(), "starts with"),
        (code(CodeKind::Key).into(), "the key alice, which enrols machines"),
        (code(CodeKind::Hub).into(), "SMM_HUB"),
        (whole[..200].into(), "cut short"),
        (whole.repeat(100).into(), "over 16 KiB"),
        (format!(" '{}\r\n{}'\n", &of_node[..70], &of_node[70..]).into(), "smm-agent join"),
        (utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(), "smm-agent join"),
    ] {
        let hub = Hub::absent();
        let file = hub.0.path().join("code");
        fs::write(&file, pasted).unwrap();
        for (exit, _, stderr) in [
            outcome(hub.command("login").stdin(File::open(&file).unwrap())),
            outcome(hub.command("login --code-file").arg(&file)),
        ] {
            assert!(exit == 1 && stderr.contains(said), "{said}: {stderr}");
            assert!(!stderr.contains("SECRET") && !stderr.contains(&whole[8..20]), "{stderr}");
        }
        assert!(!hub.0.path().join("config").exists());
    }
}

#[test]
fn a_login_with_no_answer_keeps_one_private_key_until_logout() {
    let hub = Hub::absent();
    let file = hub.0.path().join("code");
    fs::write(&file, code(CodeKind::Device)).unwrap();
    let try_login = || {
        let (exit, _, stderr) = outcome(hub.command("login --code-file").arg(&file));
        assert!(exit == 1 && stderr.contains("cannot reach"), "{stderr}");
        let [key] = stored(&hub).try_into().unwrap();
        assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::read_to_string(key).unwrap()
    };
    assert!(try_login() == try_login());
    assert_eq!(hub.smm("logout").0, 0);
    assert!(stored(&hub).is_empty());
}

#[test]
fn a_damaged_login_is_named_passed_over_by_a_socket_and_removed_by_logout() {
    let hub = Hub::answering([status("available")]);
    let folder = hub.0.path().join("config");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("credentials.json"), r#""SECRET""#).unwrap();
    let (exit, _, stderr) = outcome(hub.command("status").env_remove("SMM_SOCKET"));
    assert!(exit == 1 && stderr.contains("is damaged") && !stderr.contains("SECRET"), "{stderr}");
    assert_eq!(hub.smm("status").0, 0);
    for changed in [true, false] {
        assert_eq!(parsed(&hub.smm("logout --json").1), json!({"changed": changed}));
    }
}

/// A code for a hub that hangs up on every caller.
fn code(kind: CodeKind) -> String {
    let network = (kind != CodeKind::Device).then(Network::default);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let issued = rcgen::generate_simple_self_signed(["hub.example.com".into()]).unwrap();
    let (name, authority) = ("alice".parse().unwrap(), issued.cert.der().to_vec());
    Code { kind, name, token: "SECRET".into(), url, other_urls: Vec::new(), authority, network }
        .encode()
}

fn stored(hub: &Hub) -> Vec<PathBuf> {
    let entries = fs::read_dir(hub.0.path().join("config")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}
