//! Downloads the pinned toolchain into the cache.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use report::NoVerdict;
use sha2::{Digest, Sha256};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::packages::{PACKAGES, Package};
use super::{NVCC, PINNED, SECTION};
use crate::cache;
use crate::error::{Context, Result};
use crate::output::say;
use crate::process::interrupt;

const MIRROR_VARIABLE: &str = "WARPCHECK_CONDA_FORGE";

/// Returns the path of the new nvcc.
pub fn install() -> Result<PathBuf> {
    if (env::consts::OS, env::consts::ARCH) != ("linux", "x86_64") {
        return Err(
            NoVerdict::new("the pinned toolchain is for x86-64 Linux").with_help("install CUDA, and put nvcc on PATH")
        );
    }
    interrupt::attend(|| {
        let folder = cache::folder(SECTION)?;
        let _lock = cache::lock(&folder)?;
        let home = folder.join(PINNED);
        // Another warpcheck may have done the work while we waited for the lock.
        if super::pinned()?.is_none() {
            assemble(&home)?;
        }
        Ok(home.join(NVCC))
    })
}

/// Fills a folder beside `home` and then renames it, so that an install cut short at any point is never used.
fn assemble(home: &Path) -> Result<()> {
    let staging = home.with_file_name("partial");
    let cannot_write = || format!("cannot write to `{}`", staging.display());
    clear(&staging).and_then(|()| fs::create_dir(&staging)).context(cannot_write)?;

    let total = PACKAGES.iter().map(|package| package.bytes).sum();
    say(&format!(
        "Installing CUDA 12.9 ({} from conda-forge) into {}\n\
         It is NVIDIA's software, under the CUDA Toolkit End User License Agreement: https://docs.nvidia.com/cuda/eula/\n",
        HumanBytes(total),
        home.display()
    ));
    let style = ProgressStyle::with_template("{bar:40} {bytes} of {total_bytes}, {eta} left");
    let progress = ProgressBar::new(total).with_style(style.expect("the template is well formed"));
    let agent = agent();
    for (index, package) in PACKAGES.iter().enumerate() {
        let name = package.path.rsplit('/').next().unwrap_or(package.path);
        progress.suspend(|| say(&format!("  [{:2}/{}] {name}\n", index + 1, PACKAGES.len())));
        let archive = download(&agent, package, &progress).map_err(|gap| {
            gap.with_help(format!("try again, or set HTTPS_PROXY to your proxy or {MIRROR_VARIABLE} to a mirror's URL"))
        })?;
        unpack(&archive, &staging).context(|| format!("cannot unpack `{name}`"))?;
    }
    progress.finish_and_clear();
    clear(home).and_then(|()| fs::rename(&staging, home)).context(cannot_write)?;
    say("Installed CUDA 12.9\n");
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
    let mirror = env::var(MIRROR_VARIABLE).ok().filter(|url| !url.is_empty());
    let channel = mirror.as_deref().unwrap_or(env!("CONDA_FORGE_URL"));
    let url = format!("{}/{}", channel.trim_end_matches('/'), package.path);
    // The URL is left out of messages, since a mirror's may hold a password.
    let cannot_download = || format!("cannot download `{}`", package.path);

    let body = agent.get(url).call().context(cannot_download)?.into_body().into_reader();
    let mut archive = Vec::new();
    progress.wrap_read(body.take(package.bytes)).read_to_end(&mut archive).context(cannot_download)?;
    if hex::encode(Sha256::digest(&archive)) != package.sha256 {
        return Err(NoVerdict::new(format!("the download of `{}` does not have its pinned SHA-256", package.path)));
    }
    Ok(archive)
}

/// A `.conda` file is a zip, whose member `pkg-*.tar.zst` holds the files.
fn unpack(archive: &[u8], folder: &Path) -> io::Result<()> {
    let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
    for index in 0..zip.len() {
        let member = zip.by_index(index)?;
        if member.name_raw().starts_with(b"pkg-") {
            tar::Archive::new(zstd::Decoder::new(member)?).unpack(folder)?;
        }
    }
    Ok(())
}

fn clear(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}
