//! What each system call could do to the world outside an isolated run.
#![allow(non_upper_case_globals, reason = "the C library's names for the calls")]

use libc::*;

use super::overlay::Access;

/// Calls from here on are refused as unknown unless they are listed, so that a new kernel opens no new way out.
/// Programs expect that answer, and fall back on older calls.
pub const FIRST_RECENT_CALL: i64 = SYS_pidfd_send_signal;

/// What the supervisor does with a call.
pub enum Rule {
    Allow,
    /// It fails with this error.
    Refuse(c_int),
    /// It goes ahead, with these paths bent into the overlay.
    Paths(Vec<Operand>),
    /// It changes the mode, owner or times of the file behind this descriptor.
    ChangeOpenFile(c_int),
    /// It connects a socket to the address at this pointer.
    Connect(u64),
    /// It acts on this process, or on this group if the number is negative.
    Reach(pid_t),
}

/// An argument that is a path.
pub struct Operand {
    /// Its place among the arguments.
    pub index: usize,
    /// The descriptor of the folder that a relative path starts in.
    pub start: c_int,
    /// Whether a link at the end of the path is followed.
    pub follows: bool,
    pub access: Access,
}

/// `None` for a call that is harmless whatever its arguments.
pub fn rule(number: i64, arguments: [u64; 6]) -> Option<Rule> {
    use Access::{Change, Inspect, Move, Remove, Replace};

    let int = |index: usize| arguments[index] as c_int;
    let plain = |index, access, follows| Operand { index, start: AT_FDCWD, follows, access };
    let at = |index: usize, access, follows| Operand { index, start: int(index - 1), follows, access };
    let follows = |flags: usize| int(flags) & AT_SYMLINK_NOFOLLOW == 0;
    let one = |operand| Rule::Paths(vec![operand]);
    let open = |start, index, flags: c_int| {
        let is_exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
        let access = match () {
            () if flags & O_PATH != 0 => Inspect,
            () if flags & O_TRUNC != 0 => Access::Overwrite,
            () if flags & (O_ACCMODE | O_CREAT) != O_RDONLY => Access::Write,
            () => Access::Read,
        };
        one(Operand { index, start, follows: flags & O_NOFOLLOW == 0 && !is_exclusive, access })
    };

    Some(match number {
        SYS_open => open(AT_FDCWD, 0, int(1)),
        SYS_openat => open(int(0), 1, int(2)),
        SYS_creat => open(AT_FDCWD, 0, O_CREAT | O_WRONLY | O_TRUNC),

        SYS_stat | SYS_access | SYS_chdir | SYS_execve | SYS_statfs | SYS_getxattr | SYS_listxattr => {
            one(plain(0, Inspect, true))
        }
        SYS_lstat | SYS_readlink | SYS_lgetxattr | SYS_llistxattr => one(plain(0, Inspect, false)),
        SYS_inotify_add_watch => one(plain(1, Inspect, true)),
        SYS_faccessat => one(at(1, Inspect, true)),
        SYS_readlinkat => one(at(1, Inspect, false)),
        SYS_statx => one(at(1, Inspect, follows(2))),
        SYS_newfstatat | SYS_faccessat2 => one(at(1, Inspect, follows(3))),
        SYS_execveat => one(at(1, Inspect, follows(4))),

        SYS_truncate | SYS_chmod | SYS_chown | SYS_utime | SYS_utimes | SYS_setxattr | SYS_removexattr => {
            one(plain(0, Change, true))
        }
        SYS_mkdir | SYS_mknod | SYS_lchown | SYS_lsetxattr | SYS_lremovexattr => one(plain(0, Change, false)),
        SYS_mkdirat | SYS_mknodat => one(at(1, Change, false)),
        SYS_fchmodat | SYS_futimesat => one(at(1, Change, true)),
        SYS_utimensat => one(at(1, Change, follows(3))),
        SYS_fchownat => one(at(1, Change, follows(4))),
        SYS_symlink => one(plain(1, Change, false)),
        SYS_symlinkat => one(at(2, Change, false)),
        SYS_link => Rule::Paths(vec![plain(0, Change, false), plain(1, Change, false)]),
        SYS_linkat => Rule::Paths(vec![at(1, Change, int(4) & AT_SYMLINK_FOLLOW != 0), at(3, Change, false)]),
        SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => Rule::ChangeOpenFile(int(0)),

        SYS_unlink => one(plain(0, Remove, false)),
        SYS_rmdir => one(plain(0, Replace, false)),
        SYS_unlinkat => one(at(1, if int(2) & AT_REMOVEDIR == 0 { Remove } else { Replace }, false)),
        SYS_rename => Rule::Paths(vec![plain(0, Move, false), plain(1, Replace, false)]),
        SYS_renameat | SYS_renameat2 => Rule::Paths(vec![at(1, Move, false), at(3, Replace, false)]),

        // Only a connected socket can send, and `connect` is watched.
        SYS_socket if int(0) == AF_UNIX && int(1) & !(SOCK_CLOEXEC | SOCK_NONBLOCK) == SOCK_STREAM => Rule::Allow,
        SYS_socket | SYS_bind => Rule::Refuse(EACCES),
        SYS_connect => Rule::Connect(arguments[1]),

        SYS_kill if int(1) == 0 => Rule::Allow,
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo | SYS_process_vm_writev => {
            Rule::Reach(int(0))
        }
        SYS_shmget | SYS_semget | SYS_msgget if int(0) == IPC_PRIVATE => Rule::Allow,
        SYS_shmget | SYS_semget | SYS_msgget | SYS_mq_open | SYS_mq_unlink => Rule::Refuse(EACCES),
        SYS_ptrace
        | SYS_mount
        | SYS_umount2
        | SYS_chroot
        | SYS_pivot_root
        | SYS_setns
        | SYS_open_by_handle_at
        | SYS_acct
        | SYS_swapon
        | SYS_swapoff
        | SYS_reboot
        | SYS_sethostname
        | SYS_settimeofday
        | SYS_clock_settime
        | SYS_init_module
        | SYS_finit_module
        | SYS_delete_module => Rule::Refuse(EPERM),

        SYS_clone3 | SYS_close_range | SYS_pidfd_open | SYS_epoll_pwait2 | SYS_futex_waitv => Rule::Allow,
        FIRST_RECENT_CALL.. | ..0 => Rule::Refuse(ENOSYS),
        _ => return None,
    })
}
