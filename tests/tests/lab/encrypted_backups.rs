//! Backups in age's format, held against the `age` program.

use anyhow::Result;
use smm_lab::probe::expect_open;
use smm_lab::{Host, Lab};

use crate::fleets::guide;

const GUIDE: &str = include_str!("../../../docs/tasks/back-up.md");

/// Makes the identity `/tmp/NAME`, and gives its recipient.
fn keygen(host: &Host, name: &str) -> Result<String> {
    Ok(host.sh(&format!("age-keygen -o /tmp/{name}; age-keygen -y /tmp/{name}"))?.trim().into())
}

/// What the backup folder and the work folder hold that is not encrypted.
fn clear_files(host: &Host) -> Result<String> {
    host.sh("find /var/backups/smm /var/lib/smm/backup-work -type f -exec grep -L '^age-encryption.org/v1$' {} + || true")
}

#[test]
fn age_opens_what_the_guides_commands_make() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let scripts = guide::blocks(GUIDE, "sh");
    let script = |word| scripts.iter().find(|it| it.contains(word)).unwrap().replace("sudo ", "");
    let host = &lab.hub.host;
    let archive = host.sh(&format!("cd /tmp\n{}", script("age-keygen")))?;
    let check = script("age -d").replace("FILE", archive.trim());
    assert!(host.sh(&format!("cd /tmp\n{check}"))?.contains("ca.pem: OK"));
    assert_eq!(clear_files(host)?, "");
    Ok(())
}

#[test]
fn what_age_encrypts_is_restored() -> Result<()> {
    for armor in ["", "--armor"] {
        let (mut lab, [a, b]) = Lab::with_nodes(["a", "b"])?;
        let (host, paths) = (lab.hub.host.clone(), [a.tcp(&b, 22)]);
        lab.hub.allow(&paths)?;
        let recipient = keygen(&host, "key")?;
        host.sh(&format!("age {armor} -r {recipient} -o /tmp/copy $(smm-control backup)"))?;
        lab.hub.kill_daemons();
        host.run("rm -r /etc/smm /var/lib/smm /var/backups/smm")?;
        host.run("smm-control restore /tmp/copy --identity /tmp/key --yes")?;
        lab.hub.start()?;
        lab.reconnect_nodes()?;
        expect_open(&paths)?;
    }
    Ok(())
}

#[test]
fn the_daily_backup_obeys_the_setting_and_pushes_out_clear_ones() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let host = &lab.hub.host;
    host.run("smm-control backup --scheduled")?;
    let recipients = [keygen(host, "one")?, keygen(host, "two")?].join(", ");
    host.sh(&format!(
        "printf 'Control__BackupRecipients=\"{recipients}\"\\nControl__BackupsKept=2\\n' >>/etc/smm/control.env"
    ))?;
    assert!(host.attempt("smm-control backup --scheduled")?.stderr.contains("1 earlier backup"));
    host.run("smm-control backup --scheduled")?;
    let newest = host.run("smm-control backup --scheduled")?;
    assert_eq!(
        (clear_files(host)?, host.run("ls -A /var/backups/smm")?.lines().count()),
        ("".into(), 2)
    );
    for key in ["one", "two"] {
        host.run(&format!("smm-control restore {newest} --identity /tmp/{key} --dry-run"))?;
    }
    Ok(())
}

#[test]
fn a_restore_encrypts_what_it_replaces_even_if_that_is_damaged() -> Result<()> {
    let (mut lab, []) = Lab::with_nodes([])?;
    let host = lab.hub.host.clone();
    let archive = host.run(&format!("smm-control backup --recipient {}", keygen(&host, "key")?))?;
    lab.hub.kill_daemons();
    let restore = format!("smm-control restore {archive} --identity /tmp/key --yes");
    host.run(&restore)?;
    host.write("/var/lib/smm/control/ca.pem", "junk")?;
    host.run(&restore)?;
    assert_eq!(clear_files(&host)?, "");
    host.sh("smm-control restore /var/backups/smm/smm-replaced-*.age -i /tmp/key --dry-run")?;
    assert_eq!(
        host.sh("age -d -i /tmp/key /var/backups/smm/replaced-*.age | tar -xzO ca.pem")?,
        "junk"
    );
    Ok(())
}

#[test]
fn an_identity_file_saved_on_windows_is_read() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let host = &lab.hub.host;
    let archive = host.run(&format!("smm-control backup -r {}", keygen(host, "key")?))?;
    host.write(
        "/tmp/key",
        &format!("\u{feff}{}", host.read("/tmp/key")?.replace('\n', " \r\n\r\n")),
    )?;
    host.run(&format!("smm-control restore {archive} -i /tmp/key --dry-run")).map(drop)
}

#[test]
fn an_identity_is_read_from_a_pipe() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let host = &lab.hub.host;
    let archive = host.run(&format!("smm-control backup -r {}", keygen(host, "key")?))?;
    host.sh(&format!(
        "cat /tmp/key | smm-control restore {} -i /dev/stdin --dry-run",
        archive.trim()
    ))
    .map(drop)
}

#[test]
fn a_restore_warns_that_older_settings_end_the_encryption() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let host = &lab.hub.host;
    let archive = host.run("smm-control backup")?;
    host.sh(&format!(
        "echo Control__BackupRecipients={} >>/etc/smm/control.env",
        keygen(host, "key")?
    ))?;
    let said = host.attempt(&format!("smm-control restore {archive} --dry-run"))?.stderr;
    assert!(said.contains("Control__BackupRecipients"), "{said}");
    Ok(())
}

#[test]
fn a_wrong_key_or_a_damaged_file_is_refused() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let host = &lab.hub.host;
    let (recipient, _) = (keygen(host, "key")?, keygen(host, "other")?);
    host.sh(&format!(
        "cd /tmp; cp $(smm-control backup -r {recipient}) good; head -c -1 good >short; head -c 40 good >head
         echo {recipient} >public"
    ))?;
    for (arguments, said) in [
        ("/tmp/good", "--identity FILE"),
        ("/tmp/good -i /tmp/other", "not encrypted to the key"),
        ("/tmp/good -i /tmp/public", "not as `age-keygen` writes"),
        ("/tmp/good -i /dev/null", "not as `age-keygen` writes"),
        ("/tmp/good -i /tmp/absent", "cannot read"),
        ("/tmp/short -i /tmp/key", "cut short"),
        ("/tmp/head -i /tmp/key", "cut short"),
    ] {
        host.attempt(&format!("smm-control restore {arguments} --yes"))?.refusal(said)?;
    }
    assert_eq!(clear_files(host)?, "");
    Ok(())
}

#[test]
fn a_bad_recipient_makes_no_backup_and_a_private_key_is_not_repeated() -> Result<()> {
    let (lab, []) = Lab::with_nodes([])?;
    let host = &lab.hub.host;
    let (recipient, private) = (keygen(host, "key")?, host.sh("grep SECRET /tmp/key")?);
    for (given, said) in
        [(private.trim(), "private key"), (&recipient[..40], "no recipient"), ("", "empty")]
    {
        let refusal =
            host.attempt(&format!("smm-control backup --recipient={given}"))?.refusal(said)?;
        assert!(!refusal.contains("AGE-SECRET"), "{refusal}");
    }
    assert_eq!(host.sh("ls /var/backups/smm 2>/dev/null || true")?, "");
    Ok(())
}
