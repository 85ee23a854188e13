//! Wrong clocks for single programs, by libfaketime. Their timers keep to real time.

/// The environment in which a program's clock is this many seconds ahead.
pub fn shifted(seconds: i64) -> [(&'static str, String); 3] {
    faked("FAKETIME", format!("{seconds:+}"))
}

/// The environment in which a program's clock follows an offset in this file, such as `+3d`.
pub fn steered_by(file: &str) -> impl Iterator<Item = (&'static str, String)> {
    let always = ("FAKETIME_NO_CACHE", "1".into());
    faked("FAKETIME_TIMESTAMP_FILE", file.into()).into_iter().chain([always])
}

fn faked(variable: &'static str, value: String) -> [(&'static str, String); 3] {
    [
        ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        (variable, value),
    ]
}
