//! cuRAND's host API. Every kind of pseudorandom generator gives the same numbers.

use device::context::Handle;
use device::{Code, Result, require};
use libraries::random::{Distribution, Draw};

use super::{Api, Objects, issue, property, refuse};
use crate::foreign::{Ptr, StreamHandle};
use crate::process::context;

/// What each status stands for here.
const WRONG_TYPE: Code = Code::NotSupported;
const OUT_OF_RANGE: Code = Code::InvalidValue;
const ODD_LENGTH: Code = Code::InvalidConfiguration;

const API: Api = Api {
    status: |code| match code {
        Code::InvalidHandle => (101, "CURAND_STATUS_NOT_INITIALIZED"),
        WRONG_TYPE => (103, "CURAND_STATUS_TYPE_ERROR"),
        OUT_OF_RANGE => (104, "CURAND_STATUS_OUT_OF_RANGE"),
        ODD_LENGTH => (105, "CURAND_STATUS_LENGTH_NOT_MULTIPLE"),
        Code::Assert | Code::LaunchFailure => (202, "CURAND_STATUS_PREEXISTING_FAILURE"),
        _ => (201, "CURAND_STATUS_LAUNCH_FAILURE"),
    },
};

const VERSION: [i32; 3] = [10, 3, 10];
/// By `curandRngType_t`.
const PSEUDORANDOM: [u32; 6] = [100, 101, 121, 141, 142, 161];
const QUASIRANDOM: [u32; 5] = [200, 201, 202, 203, 204];
/// XORWOW and MRG32k3a.
const PAIRED: [u32; 3] = [100, 101, 121];
const MERSENNE_TWISTERS: [u32; 2] = [141, 142];
const MAX_POISSON_MEAN: f64 = 400_000.0;

static GENERATORS: Objects<Generator> = Objects::new();

/// What a `curandGenerator_t` stands for.
#[derive(Clone, Copy, Default)]
struct Generator {
    kind: u32,
    is_for_host: bool,
    stream: StreamHandle,
    seed: u64,
    /// The place of the next number. A new seed leaves it as it is.
    offset: u64,
}

fn create(generator: Ptr<Handle>, kind: u32, is_for_host: bool) -> Result {
    require(PSEUDORANDOM.contains(&kind) || QUASIRANDOM.contains(&kind), WRONG_TYPE)?;
    GENERATORS.add(Generator { kind, is_for_host, ..Generator::default() }, generator)
}

fn generate<T>(handle: Handle, output: Ptr<T>, count: u64, distribution: Distribution) -> Result {
    let generator = GENERATORS.with(handle, |generator| *generator)?;
    if QUASIRANDOM.contains(&generator.kind) {
        refuse("quasirandom numbers");
    }
    let comes_in_pairs = matches!(distribution, Distribution::Normal { .. } | Distribution::LogNormal { .. });
    if comes_in_pairs && count % 2 == 1 && PAIRED.contains(&generator.kind) {
        return Err(ODD_LENGTH.because(format!("normal numbers come in pairs, and it asks for {count}")));
    }
    GENERATORS.with(handle, |generator| generator.offset = generator.offset.wrapping_add(count))?;
    let first = generator.offset;
    let draw = Draw { seed: generator.seed, first, count, distribution, element_bytes: size_of::<T>() as u64 };
    match generator.is_for_host {
        true => output.cast().set_all(&draw.bytes()),
        false => issue(generator.stream, draw.computation(output.address())),
    }
}

functions! {
    fn curandCreateGenerator(generator: Ptr<Handle>, kind: u32) {
        create(generator, kind, false)
    }

    fn curandCreateGeneratorHost(generator: Ptr<Handle>, kind: u32) {
        create(generator, kind, true)
    }

    fn curandDestroyGenerator(handle: Handle) {
        let generator = GENERATORS.remove(handle).or(Err(Code::InvalidHandle))?;
        if !generator.is_for_host {
            context()?.wait_to_free();
        }
        Ok(())
    }

    fn curandGetVersion(version: Ptr<i32>) {
        version.set(1000 * VERSION[0] + 100 * VERSION[1] + VERSION[2])
    }

    fn curandGetProperty(kind: u32, value: Ptr<i32>) {
        value.set(property(kind, VERSION)?)
    }

    fn curandSetStream(handle: Handle, stream: StreamHandle) {
        GENERATORS.with(handle, |generator| generator.stream = stream)
    }

    fn curandSetPseudoRandomGeneratorSeed(handle: Handle, seed: u64) {
        require(GENERATORS.with(handle, |generator| PSEUDORANDOM.contains(&generator.kind))?, WRONG_TYPE)?;
        GENERATORS.with(handle, |generator| generator.seed = seed)
    }

    fn curandSetGeneratorOffset(handle: Handle, offset: u64) {
        require(GENERATORS.with(handle, |generator| !MERSENNE_TWISTERS.contains(&generator.kind))?, WRONG_TYPE)?;
        GENERATORS.with(handle, |generator| generator.offset = offset)
    }

    fn curandSetQuasiRandomGeneratorDimensions(handle: Handle) {
        require(GENERATORS.with(handle, |generator| QUASIRANDOM.contains(&generator.kind))?, WRONG_TYPE)
    }

    fn curandSetGeneratorOrdering | curandGenerateSeeds(handle: Handle) {
        GENERATORS.with(handle, |_| ())
    }

    fn curandGenerate(handle: Handle, output: Ptr<u32>, count: u64) {
        generate(handle, output, count, Distribution::Bits)
    }

    fn curandGenerateLongLong(handle: Handle, output: Ptr<u64>, count: u64) {
        require(GENERATORS.with(handle, |generator| QUASIRANDOM.contains(&generator.kind))?, WRONG_TYPE)?;
        generate(handle, output, count, Distribution::Bits)
    }

    fn curandGenerateUniform(handle: Handle, output: Ptr<f32>, count: u64) {
        generate(handle, output, count, Distribution::Uniform)
    }

    fn curandGenerateUniformDouble(handle: Handle, output: Ptr<f64>, count: u64) {
        generate(handle, output, count, Distribution::Uniform)
    }

    fn curandGenerateNormal(handle: Handle, output: Ptr<f32>, count: u64, mean: f32, deviation: f32) {
        generate(handle, output, count, Distribution::Normal { mean: mean.into(), deviation: deviation.into() })
    }

    fn curandGenerateNormalDouble(handle: Handle, output: Ptr<f64>, count: u64, mean: f64, deviation: f64) {
        generate(handle, output, count, Distribution::Normal { mean, deviation })
    }

    fn curandGenerateLogNormal(handle: Handle, output: Ptr<f32>, count: u64, mean: f32, deviation: f32) {
        generate(handle, output, count, Distribution::LogNormal { mean: mean.into(), deviation: deviation.into() })
    }

    fn curandGenerateLogNormalDouble(handle: Handle, output: Ptr<f64>, count: u64, mean: f64, deviation: f64) {
        generate(handle, output, count, Distribution::LogNormal { mean, deviation })
    }

    fn curandGeneratePoisson | curandGeneratePoissonMethod(handle: Handle, output: Ptr<u32>, count: u64, mean: f64) {
        if !(mean > 0.0 && mean <= MAX_POISSON_MEAN) {
            return Err(OUT_OF_RANGE.because(format!("a mean of {mean} is not above 0 and up to {MAX_POISSON_MEAN}")));
        }
        generate(handle, output, count, Distribution::Poisson { mean })
    }
}
