//! Downloads packages. Each is kept once it is whole, so that an install that fails need not fetch it again.

use std::io::Read;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use indicatif::{ProgressBar, ProgressStyle};
use report::NoVerdict;
use sha2::{Digest, Sha256};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::packages::Package;
use crate::error::{Context, Result};
use crate::output::say;
use crate::process::interrupt;

const MIRROR_VARIABLE: &str = "WARPCHECK_CONDA_FORGE";
/// Before each further attempt.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(3)];

/// Sees that `folder` has each package, under its own name.
pub fn download_all(packages: &[Package], folder: &Path) -> Result<()> {
    let total = packages.iter().map(|package| package.bytes).sum();
    let style = ProgressStyle::with_template("{bar:40} {bytes} of {total_bytes}, {eta} left");
    let progress = ProgressBar::new(total).with_style(style.expect("the template is well formed"));
    let agent = agent();
    for (number, package) in (1..).zip(packages) {
        let file = folder.join(package.name());
        if fs::read(&file).is_ok_and(|archive| is_pinned(&archive, package)) {
            progress.inc(package.bytes);
            continue;
        }
        progress.suspend(|| say(&format!("  [{number:2}/{}] {}\n", packages.len(), package.name())));
        let archive = download(&agent, package, &progress).map_err(|gap| {
            gap.with_help(format!("try again, or set HTTPS_PROXY to your proxy or {MIRROR_VARIABLE} to a mirror's URL"))
        })?;
        fs::write(&file, archive).context(|| format!("cannot write `{}`", file.display()))?;
    }
    progress.finish_and_clear();
    Ok(())
}

/// Trusts the system's certificates, and takes its proxy from the environment.
fn agent() -> Agent {
    #[allow(deprecated, reason = "ring builds quickly, and downloads that are public and pinned need no secrecy")]
    let crypto = rustls::crypto::ring::default_provider().into();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(120)))
        .timeout_recv_body(Some(Duration::from_secs(1800)));
    config.build().into()
}

fn download(agent: &Agent, package: &Package, progress: &ProgressBar) -> Result<Vec<u8>> {
    let start = progress.position();
    for pause in PAUSES {
        match attempt(agent, package, progress) {
            Ok(archive) => return Ok(archive),
            Err(gap) => progress.suspend(|| say(&format!("  {}; trying again\n", gap.message))),
        }
        thread::sleep(pause);
        interrupt::check()?;
        progress.set_position(start);
    }
    attempt(agent, package, progress)
}

fn attempt(agent: &Agent, package: &Package, progress: &ProgressBar) -> Result<Vec<u8>> {
    let mirror = env::var(MIRROR_VARIABLE).ok().filter(|url| !url.is_empty());
    let channel = mirror.as_deref().unwrap_or(env!("CONDA_FORGE_URL"));
    let url = format!("{}/{}", channel.trim_end_matches('/'), package.path);
    // The URL is left out of messages, since a mirror's may hold a password.
    let cannot_download = || format!("cannot download `{}`", package.path);

    let body = agent.get(url).call().context(cannot_download)?.into_body().into_reader();
    let mut archive = Vec::new();
    progress.wrap_read(body.take(package.bytes)).read_to_end(&mut archive).context(cannot_download)?;
    if !is_pinned(&archive, package) {
        return Err(NoVerdict::new(format!("the download of `{}` does not have its pinned SHA-256", package.path)));
    }
    Ok(archive)
}

fn is_pinned(archive: &[u8], package: &Package) -> bool {
    hex::encode(Sha256::digest(archive)) == package.sha256
}
