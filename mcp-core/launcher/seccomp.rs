//! Refuses the system calls through which a command could do what Landlock does not see.

use std::collections::BTreeMap;

use nix::{libc, unistd::getppid};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::{
    Result,
    landlock::{COVERS_SIGNALS, COVERS_SOCKETS, COVERS_TRUNCATION},
    plan::Plan,
};

/// Set in a call's number, it selects the x32 form of the same call.
const X32_BIT: libc::c_long = 0x4000_0000;
/// The bits of a socket's type that are not flags.
const SOCKET_TYPE_MASK: u64 = 0xf;

/// An argument's place, and how it compares with a number.
type Test = (u8, SeccompCmpOp, i32);

pub fn restrict(plan: &Plan) -> Result<()> {
    let mut rules = BTreeMap::<i64, Vec<SeccompRule>>::new();
    for (call, tests) in refused_calls(plan) {
        let conditions = tests.into_iter().map(|(place, comparison, number)| {
            let number = number.cast_unsigned().into();
            SeccompCondition::new(place, SeccompCmpArgLen::Dword, comparison, number)
        });
        let conditions = conditions.collect::<Result<Vec<_>, _>>()?;
        let rule = (!conditions.is_empty()).then(|| SeccompRule::new(conditions)).transpose()?;
        for number in [call, call | X32_BIT] {
            #[allow(clippy::useless_conversion, reason = "a C long has 32 bits on some machines")]
            rules.entry(i64::from(number)).or_default().extend(rule.clone());
        }
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// Each call is refused when all of its tests hold.
fn refused_calls(plan: &Plan) -> Vec<(libc::c_long, Vec<Test>)> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};

    let mut refused = vec![
        // Lowering another process's limits can kill it.
        (libc::SYS_prlimit64, vec![(0, Ne, 0), (2, Ne, 0)]),
        // It opens sockets and files with no system call that we could see.
        (libc::SYS_io_uring_setup, vec![]),
    ];
    if plan.denies_network {
        refused.push((libc::SYS_socket, vec![(0, Ne, libc::AF_UNIX), (0, Ne, libc::AF_NETLINK)]));
    }
    if plan.guards_sockets && plan.landlock_version < COVERS_SOCKETS {
        refused.push((libc::SYS_socket, vec![(0, Eq, libc::AF_UNIX)]));
        // One of a pair of datagram sockets can be pointed elsewhere.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            refused.push((libc::SYS_socketpair, vec![(1, MaskedEq(SOCKET_TYPE_MASK), kind)]));
        }
    }
    if plan.landlock_version < COVERS_SIGNALS {
        // A filter cannot tell another server from the command's own child. It can spare these.
        let spared = plan.registry.into_iter().chain([getppid()]).map(|pid| pid.as_raw());
        for pid in spared.flat_map(|pid| [pid, -pid]).chain([-1]) {
            let calls = [
                libc::SYS_kill,
                libc::SYS_pidfd_open,
                libc::SYS_rt_sigqueueinfo,
                libc::SYS_rt_tgsigqueueinfo,
                libc::SYS_tgkill,
                libc::SYS_tkill,
            ];
            refused.extend(calls.map(|call| (call, vec![(0, Eq, pid)])));
        }
    }
    if plan.landlock_version < COVERS_TRUNCATION {
        refused.extend([(libc::SYS_truncate, vec![]), (libc::SYS_openat2, vec![])]);
        let mask = (libc::O_ACCMODE | libc::O_TRUNC).cast_unsigned().into();
        // These two modes ask for no right to write, and yet truncate.
        for flags in [libc::O_RDONLY, libc::O_ACCMODE].map(|mode| mode | libc::O_TRUNC) {
            refused.push((libc::SYS_openat, vec![(2, MaskedEq(mask), flags)]));
            #[cfg(target_arch = "x86_64")]
            refused.push((libc::SYS_open, vec![(1, MaskedEq(mask), flags)]));
        }
    }
    refused
}
