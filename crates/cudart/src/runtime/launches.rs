//! Launches: copying their arguments, running them, and telling the user of those that the device rejects.

use device::{Kernel, Launch};
use report::{Event, Finding, Kind, Severity};

use super::kernels::bad_shape;
use super::{Configuration, Runtime, status_of};
use crate::foreign::Ptr;
use crate::status::{Result, Status};
use crate::{caller, channel};

/// A launch that has been found valid, with its own copy of the arguments.
#[derive(Clone)]
pub struct KernelCall {
    pub host_function: u64,
    pub kernel: Kernel,
    pub launch: Launch,
}

impl Runtime {
    /// `arguments` has a pointer to the value of each parameter.
    pub fn prepare_call(
        &mut self,
        host_function: u64,
        configuration: &Configuration,
        cooperative: bool,
        arguments: Ptr<Ptr<u8>>,
    ) -> Result<KernelCall> {
        let function = self.function(host_function)?;
        if let Some((status, reason)) = function.objection(configuration, cooperative) {
            return Err(self.reject(host_function, status, &reason));
        }
        let mut packed = Vec::new();
        for (index, parameter) in function.kernel.parameters().iter().enumerate() {
            packed.resize(parameter.offset as usize, 0);
            packed.extend(arguments.skip(index).get()?.bytes(parameter.size as usize)?);
        }
        let Configuration { grid, block, shared_bytes, .. } = *configuration;
        let launch = Launch { grid, block, shared_bytes: shared_bytes as u32, cooperative, arguments: packed };
        Ok(KernelCall { host_function, kernel: function.kernel.clone(), launch })
    }

    /// A kernel that fails does so after its launch has returned, so only later calls report it.
    pub(super) fn call(&mut self, call: &KernelCall) -> Result {
        channel::flush_stdout();
        self.device.set_has_other_streams(self.streams.streams.len() > 1);
        match self.device.launch(&call.kernel, &call.launch) {
            Ok(()) => {}
            Err(device::Error::InvalidConfiguration(reason)) => {
                return Err(self.reject(call.host_function, bad_shape(), &reason));
            }
            Err(error) => self.sticky_error = Some(status_of(error)),
        }
        Ok(())
    }

    /// Returns `status`. The program may well ignore it, so the user is told that a launch went unchecked.
    fn reject(&mut self, host_function: u64, status: Status, reason: &str) -> Status {
        let name = self.kernel_name(host_function).and_then(|name| name.text().ok());
        let kernel = device::demangle(&name.unwrap_or_default());
        let message = format!("a launch of `{kernel}` was rejected: {reason}");
        let findings = &mut self.rejected_launches;
        let index = findings.iter().position(|finding| finding.message == message).unwrap_or_else(|| {
            findings.push(Finding {
                kind: Kind::ProgramFailed,
                severity: Severity::Warning,
                kernel,
                message,
                sites: caller::locate("this launch fails".into()).0.into_iter().collect(),
                notes: vec![format!(
                    "the program got `{}`, and the kernel did not run",
                    status.name().to_string_lossy()
                )],
                help: None,
                count: 0,
                witness: None,
                detail: report::Detail::None,
            });
            findings.len() - 1
        });
        findings[index].count += 1;
        // The device numbers its own findings from zero.
        channel::send(Event::Finding { id: usize::MAX - index, finding: findings[index].clone() });
        status
    }
}
