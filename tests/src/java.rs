//! The command that starts a target's JVM.

use crate::installed;

const OPENED_PACKAGES: &str = "java.base/java.io java.base/java.lang java.base/java.lang.reflect \
    java.base/java.net java.base/java.nio java.base/java.util java.base/java.util.concurrent \
    java.base/java.util.concurrent.atomic java.base/sun.nio.ch java.base/jdk.internal.misc \
    java.base/jdk.internal.ref java.base/jdk.internal.loader java.base/jdk.internal.reflect \
    java.base/jdk.internal.math java.base/jdk.internal.module java.rmi/sun.rmi.registry \
    java.rmi/sun.rmi.server jdk.management/com.sun.management.internal";

/// Starts fast and leaves the cores to the tests.
pub(crate) const LIGHT_JVM: &str = "-Xmx2g -XX:+UseParallelGC -XX:TieredStopAtLevel=1";

pub(crate) fn command(flags: &str) -> Vec<String> {
    let java = installed("ROWFERRY_JAVA_HOME").join("bin/java").display().to_string();
    let opens = OPENED_PACKAGES.split(' ').map(|name| format!("--add-opens={name}=ALL-UNNAMED"));
    [java].into_iter().chain(flags.split_whitespace().map(str::to_owned)).chain(opens).collect()
}
