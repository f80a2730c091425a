//! Launches one kernel of a `.ptx` or `.sass` file, on a device in this process.

mod argument;
mod element;
mod listing;

use std::io::{self, Write};
use std::mem;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use clap::Args;
use device::{Device, Error, Kernel, Launch, Settings, Source};
use report::{Event, NoVerdict, Report, Transcript};
use serde_json::Value;

use crate::error::{Context, Result};
use crate::input;
use crate::output::unless_reader_left;
use crate::process::interrupt;
use crate::process::program::Announcer;
use argument::Argument;
use element::Element;
pub use listing::{is_listing, listed_model};

/// The options that describe the launch of a lone kernel.
#[derive(Args, Clone, Default, PartialEq)]
pub struct Options {
    /// The kernel to launch, by its name in the PTX or in the source; needed if there are several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Blocks in the grid [default: 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    grid: Option<[u32; 3]>,
    /// Threads in a block [default: 32]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    block: Option<[u32; 3]>,
    /// Blocks in a cluster [default: as the kernel declares, or 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    cluster: Option<[u32; 3]>,
    /// Bytes of dynamic shared memory [default: 0]
    #[arg(long, value_name = "N")]
    shared_bytes: Option<u32>,
    /// Launch it as `cudaLaunchCooperativeKernel` does [default: if it calls `grid.sync()`]
    #[arg(long)]
    cooperative: bool,
    /// The next argument: a value `i32=4`, an array of zeros `i32[32]`, an array in a file `@in.npy`, or a struct of
    /// these `{i32=4,f32[32]}`. The types are i8 to i64, u8 to u64, f32 and f64
    #[arg(long = "arg", value_name = "ARG")]
    arguments: Vec<Argument>,
    /// Print the arrays after the launch, and add them to the JSON
    #[arg(long)]
    print_buffers: bool,
    #[command(flatten)]
    listing: listing::Options,
}

/// An array argument, in device memory.
struct Buffer {
    element: Element,
    address: u64,
    bytes: Vec<u8>,
}

pub fn run(
    path: &Path,
    options: &Options,
    settings: &Settings,
    announce: Announcer,
    report: &mut Report,
) -> Result<()> {
    let source = read(path)?;

    let transcript = Arc::new(Mutex::new(Transcript::default()));
    let own = settings.clone();
    let recording = Arc::clone(&transcript);
    let wanted = options.clone();
    let outcome = interrupt::attend(move || {
        let record = move |event| {
            announce(&event);
            recording.lock().unwrap_or_else(PoisonError::into_inner).record(event);
        };
        launch(&mut Device::new(own, Arc::new(record)), source, &wanted)
    });
    let mut transcript = mem::take(&mut *transcript.lock().unwrap_or_else(PoisonError::into_inner));
    match &outcome {
        Ok(Some(_)) => {}
        Ok(None) => transcript.record(Event::Halted),
        Err(gap) => transcript.record(Event::NoVerdict(gap.clone())),
    }
    report.add_transcript(transcript);
    if let (Ok(Some(buffers)), true) = (outcome, options.print_buffers && !settings.quiet) {
        unless_reader_left(print(&buffers, report)).context(|| "cannot print the buffers".into())?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<Source> {
    let text = input::read_text(path).context(|| format!("cannot read `{}`", path.display()))?;
    Ok(Source { name: path.display().to_string(), text })
}

/// The kernel, and the size of a pointer among its arguments.
fn find(device: &mut Device, source: Source, options: &Options) -> Result<(Kernel, u32)> {
    if is_listing(source.name.as_ref()) {
        return listing::kernel(&source, options);
    }
    if options.listing != listing::Options::default() {
        return Err(NoVerdict::new("`--constants` and `--pointer-bytes` apply only to a .sass file"));
    }
    let module = device.load(&[source])?;
    let name = choose(&device.kernel_names(module), options.kernel.as_deref())?;
    Ok((device.kernel(module, &name)?, 8))
}

/// Returns no buffers if a fault stopped the kernel.
fn launch(device: &mut Device, source: Source, options: &Options) -> Result<Option<Vec<Buffer>>> {
    let (kernel, pointer_bytes) = find(device, source, options)?;
    let (arguments, mut buffers) = pass_arguments(device, &kernel, &options.arguments, pointer_bytes)?;
    let launch = Launch {
        grid: options.grid.unwrap_or([1, 1, 1]),
        block: options.block.unwrap_or([32, 1, 1]),
        shared_bytes: options.shared_bytes.unwrap_or(0),
        cooperative: options.cooperative || kernel.syncs_grid(),
        cluster: options.cluster,
        starts_early: false,
        arguments,
    };
    // The buffers are read even if nobody prints them: that is where an undefined value is seen to reach the host.
    let outcome = device
        .launch(&kernel, &launch)
        .and_then(|()| buffers.iter_mut().try_for_each(|buffer| device.read(buffer.address, &mut buffer.bytes)));
    match outcome {
        Ok(()) => Ok(Some(buffers)),
        Err(Error::Assertion | Error::Trap | Error::Fault) => Ok(None),
        Err(Error::NoVerdict(gap)) => Err(gap),
        Err(error) => Err(NoVerdict::new(format!("cannot launch the kernel: {error}"))),
    }
}

fn choose(names: &[String], wanted: Option<&str>) -> Result<String> {
    let answers_to = |name: &str, wanted: &str| name == wanted || device::answers_to(&device::demangle(name), wanted);
    let matching: Vec<&String> =
        names.iter().filter(|name| wanted.is_none_or(|wanted| answers_to(name, wanted))).collect();
    let problem = match (matching.as_slice(), wanted) {
        ([name], _) => return Ok(name.to_string()),
        _ if names.is_empty() => return Err(NoVerdict::new("the file holds no kernel")),
        ([], Some(wanted)) => format!("the file holds no kernel named `{wanted}`"),
        (_, Some(wanted)) => format!("the file holds {} kernels named `{wanted}`", matching.len()),
        (_, None) => format!("the file holds {} kernels", names.len()),
    };
    let choices: String = names.iter().map(|name| format!("\n--kernel {name}  # {}", device::demangle(name))).collect();
    Err(NoVerdict::new(problem).with_help(format!("choose one:{choices}")))
}

/// Lays the arguments out as the kernel's parameters, and puts the arrays on the device.
fn pass_arguments(
    device: &mut Device,
    kernel: &Kernel,
    arguments: &[Argument],
    pointer_bytes: u32,
) -> Result<(Vec<u8>, Vec<Buffer>)> {
    let parameters = kernel.parameters();
    let mismatch = |problem: String| {
        let sizes: Vec<u32> = parameters.iter().map(|parameter| parameter.size).collect();
        NoVerdict::new(problem).with_help(format!(
            "give one `--arg` for each parameter, such as `i32=4`, for a pointer `'f32[32]'`, or for a struct \
             `'{{i32=4,f32[32]}}'`; their sizes in bytes are {sizes:?}"
        ))
    };
    if parameters.len() != arguments.len() {
        return Err(mismatch(format!(
            "wrong number of arguments: the kernel takes {}, not {}",
            parameters.len(),
            arguments.len()
        )));
    }

    let mut packed = Vec::new();
    let mut buffers = Vec::new();
    for (index, (parameter, argument)) in parameters.iter().zip(arguments).enumerate() {
        let number = index + 1;
        let mut upload = |element: Element, size: u64, contents: &[u8]| -> Result<Vec<u8>> {
            let no_room = || format!("cannot put argument {number}, of {size} bytes, on the device");
            let address = device.allocate(size).context(no_room)?;
            let is_narrow = pointer_bytes == 4 || kernel.attributes().target < 20;
            if is_narrow && (address + size) >> 32 != u64::from(device::NARROW_GLOBAL_WINDOW) {
                return Err(NoVerdict::new(format!("{}: 32-bit addresses do not reach it", no_room()))
                    .with_help("use smaller arrays"));
            }
            let mut bytes = contents.to_vec();
            bytes.resize(size as usize, 0);
            device.write(address, &bytes).context(no_room)?;
            buffers.push(Buffer { element, address, bytes });
            Ok(address.to_le_bytes()[..pointer_bytes as usize].to_vec())
        };
        let value = encode(argument, pointer_bytes as usize, &mut upload)?;
        if value.len() != parameter.size as usize {
            let given = value.len();
            let wanted = parameter.size;
            return Err(mismatch(format!("argument {number} has {given} bytes, but its parameter has {wanted}")));
        }
        packed.resize(parameter.offset as usize, 0);
        packed.extend(value);
    }
    Ok((packed, buffers))
}

/// `upload` puts so many bytes on the device, which begin with the given ones, and returns the pointer to them.
fn encode(
    argument: &Argument,
    pointer_bytes: usize,
    upload: &mut impl FnMut(Element, u64, &[u8]) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    match argument {
        Argument::Value(bytes) => Ok(bytes.clone()),
        Argument::Zeros { element, bytes } => upload(*element, *bytes, &[]),
        Argument::File(path) => {
            let (element, bytes) = argument::read_npy(path)?;
            upload(element, bytes.len() as u64, &bytes)
        }
        Argument::Struct(members) => {
            let mut bytes = Vec::new();
            for member in members {
                bytes.resize(bytes.len().next_multiple_of(member.layout(pointer_bytes).1), 0);
                bytes.extend(encode(member, pointer_bytes, upload)?);
            }
            bytes.resize(argument.layout(pointer_bytes).0, 0);
            Ok(bytes)
        }
    }
}

/// One line for each array.
fn print(buffers: &[Buffer], report: &mut Report) -> io::Result<()> {
    let arrays = report.buffers.insert(buffers.iter().map(|buffer| buffer.element.decode(&buffer.bytes)).collect());
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    for array in arrays {
        writeln!(io::stdout(), "[{}]", array.iter().map(text).collect::<Vec<_>>().join(", "))?;
    }
    Ok(())
}

fn dimensions(text: &str) -> std::result::Result<[u32; 3], &'static str> {
    let sizes: Option<Vec<u32>> =
        text.split(',').map(|size| size.trim().parse().ok().filter(|&size| size > 0)).collect();
    match sizes.as_deref() {
        Some(&[x]) => Ok([x, 1, 1]),
        Some(&[x, y]) => Ok([x, y, 1]),
        Some(&[x, y, z]) => Ok([x, y, z]),
        _ => Err("expected one to three positive numbers, such as 32 or 16,16"),
    }
}
