//! Runs every form of `forms.txt` on a GPU of compute capability 9.0 and prints the recording. Needs `ptxas` on PATH.
//!
//! A line is a form, a tab, and either the digest of its results or all of them. With `--all` it is always all of
//! them, which lets the replay name the case that differs. With `--kernels` it records the whole kernels instead.

#![allow(unsafe_code)]

mod form;
mod inputs;
mod kernels;

use std::collections::HashSet;
use std::error::Error;
use std::ffi::{CStr, c_char, c_void};
use std::process::Command;
use std::ptr::null_mut;

use form::{BLOCK, Form, digest};
use kernels::{Kernel, RANDOM, digest_of};
use rayon::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const RANDOM_KERNELS: u32 = 400;

fn main() -> Result<()> {
    let has = |flag: &str| std::env::args().any(|argument| argument == flag);
    let gpu = Gpu::open()?;
    let assembler = String::from_utf8(Command::new("ptxas").arg("--version").output()?.stdout)?;
    println!("# {}; {}", gpu.name()?, assembler.lines().find(|line| line.contains("release")).unwrap_or("ptxas"));
    if has("--kernels") { record_kernels(&gpu) } else { record_forms(&gpu, has("--all")) }
}

fn record_forms(gpu: &Gpu, all: bool) -> Result<()> {
    let mut seen = HashSet::new();
    for pattern in patterns(include_str!("forms.txt")) {
        let texts: Vec<String> = expand(pattern).into_iter().filter(|text| seen.insert(text.clone())).collect();
        let forms: Vec<Form> = texts.iter().map(|text| Form::new(text)).collect();
        let cubins: Vec<Option<Vec<u8>>> = forms.par_iter().map(|form| assemble(&form.ptx())).collect::<Result<_>>()?;
        eprintln!("{:4} of {:4}  {pattern}", cubins.iter().flatten().count(), forms.len());
        for (form, cubin) in forms.iter().zip(cubins) {
            let Some(cubin) = cubin else { continue };
            let mut cases = form.inputs();
            gpu.run(&cubin, cases.len() as u32 / BLOCK, BLOCK, &mut cases)?;
            let results = form.results(&cases);
            let kept = if all || form.is_approximate() { results } else { vec![digest(&results)] };
            println!("{}\t{}", form.text, kept.iter().map(|value| format!("{value:x}")).collect::<Vec<_>>().join(" "));
        }
    }
    Ok(())
}

fn record_kernels(gpu: &Gpu) -> Result<()> {
    let random = (0..RANDOM_KERNELS).map(|seed| vec![format!("{RANDOM}{seed}")]);
    let groups: Vec<Vec<String>> = patterns(include_str!("kernels/forms.txt")).map(expand).chain(random).collect();
    let build = |name: &String| {
        let kernel = Kernel::named(name);
        Ok(assemble(&kernel.ptx)?.map(|cubin| (name.clone(), kernel, cubin)))
    };
    let built: Vec<Vec<_>> =
        groups.par_iter().map(|names| names.par_iter().map(build).collect()).collect::<Result<_>>()?;
    for (names, built) in groups.iter().zip(built) {
        if built.iter().all(Option::is_none) {
            return Err(format!("ptxas rejects `{}`, and every form like it", names[0]).into());
        }
        for (name, kernel, cubin) in built.into_iter().flatten() {
            let mut runs = [(); 3].map(|()| kernel.memory.clone());
            runs.iter_mut().try_for_each(|memory| gpu.run(&cubin, kernel.blocks, kernel.threads, memory))?;
            if runs.iter().any(|memory| *memory != runs[0]) {
                return Err(format!("`{name}` gives different results from run to run").into());
            }
            println!("{name}\t{:x}", digest_of(&runs[0]));
        }
    }
    Ok(())
}

fn patterns(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Every way of choosing among a pattern's alternatives.
fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('<') else { return vec![pattern.to_owned()] };
    let (group, after) = rest.split_once('>').expect("every < in forms.txt has its >");
    let (name, choices) = group.split_once('=').unwrap_or(("?", group));
    let choose = |choice| expand(&format!("{before}{choice}{after}").replace(&format!("${name}"), choice));
    choices.split('/').flat_map(choose).collect()
}

/// `None` where the modifiers make no instruction: ptxas decides which of a pattern's combinations exist.
fn assemble(ptx: &str) -> Result<Option<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("form.ptx"), ptx)?;
    let ptxas =
        Command::new("ptxas").args(["-arch=sm_90", "form.ptx", "-o", "form.cubin"]).current_dir(&folder).output()?;
    Ok(ptxas.status.success().then(|| std::fs::read(folder.path().join("form.cubin"))).transpose()?)
}

/// The driver, loaded at run time so that this builds where there is none.
struct Gpu(libloading::Library);

type Handle = *mut c_void;

macro_rules! call {
    ($gpu:expr, $function:ident($($argument:expr => $ty:ty),*)) => {
        // SAFETY: each use gives the signature that cuda.h declares, and pointers that outlive the call.
        match unsafe { $gpu.0.get::<unsafe extern "C" fn($($ty),*) -> i32>(stringify!($function).as_bytes())?($($argument),*) } {
            0 => {}
            status => return Err(format!("{} failed with status {status}", stringify!($function)).into()),
        }
    };
}

impl Gpu {
    fn open() -> Result<Gpu> {
        // SAFETY: loading the driver runs only its own initialisers.
        let gpu = Gpu(unsafe { libloading::Library::new("libcuda.so.1") }?);
        let mut context = null_mut();
        call!(gpu, cuInit(0 => u32));
        call!(gpu, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => i32));
        call!(gpu, cuCtxSetCurrent(context => Handle));
        Ok(gpu)
    }

    fn name(&self) -> Result<String> {
        let mut name = [0u8; 256];
        call!(self, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 256 => i32, 0 => i32));
        Ok(CStr::from_bytes_until_nul(&name)?.to_str()?.to_owned())
    }

    fn run<T>(&self, cubin: &[u8], blocks: u32, threads: u32, cases: &mut [T]) -> Result<()> {
        let mut module = null_mut();
        let mut kernel = null_mut();
        let mut array = 0u64;
        let bytes = size_of_val(cases);
        call!(self, cuModuleLoadData(&mut module => *mut Handle, cubin.as_ptr() => *const u8));
        call!(self, cuModuleGetFunction(&mut kernel => *mut Handle, module => Handle, c"form".as_ptr() => *const c_char));
        call!(self, cuMemAlloc_v2(&mut array => *mut u64, bytes => usize));
        call!(self, cuMemcpyHtoD_v2(array => u64, cases.as_ptr() => *const T, bytes => usize));
        let arguments = [&raw const array];
        call!(self, cuLaunchKernel(
            kernel => Handle, blocks => u32, 1 => u32, 1 => u32, threads => u32, 1 => u32, 1 => u32,
            0 => u32, null_mut() => Handle, arguments.as_ptr() => *const *const u64, null_mut() => Handle
        ));
        call!(self, cuMemcpyDtoH_v2(cases.as_mut_ptr() => *mut T, array => u64, bytes => usize));
        call!(self, cuMemFree_v2(array => u64));
        call!(self, cuModuleUnload(module => Handle));
        Ok(())
    }
}
