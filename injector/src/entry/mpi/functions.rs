//! The functions of MPI that are wrapped, with their arguments and what each does.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use tracer_events::TransferKind::*;

use super::wrapper::Wrapper;
use crate::sources::collectives::mpi::Completes::*;
use crate::sources::collectives::mpi::Operation::*;
use crate::sources::collectives::mpi::Size::*;
use crate::sources::collectives::mpi::{Arguments, Function};

/// Each argument is named after its field in [`Arguments`].
macro_rules! wrapper {
    ($name:literal $suffix:literal ($($argument:ident)*) $operation:expr) => {{
        static WRAPPER: Wrapper = Wrapper::new(
            Function { name: concat!("MPI_", $name), operation: $operation, is_large: !$suffix.is_empty() },
            entry as *mut c_void,
        );

        unsafe extern "C-unwind" fn entry($($argument: usize),*) -> c_int {
            type Real = unsafe extern "C-unwind" fn($($argument: usize),*) -> c_int;
            // SAFETY: `real` is set before any call comes here, to a function with these arguments.
            unsafe {
                let real = std::mem::transmute::<*mut c_void, Real>(WRAPPER.real.load(Relaxed));
                let arguments = Arguments { $($argument,)* ..Arguments::default() };
                WRAPPER.call(arguments, &|given| real($(given.$argument),*))
            }
        }

        &WRAPPER
    }};
}

/// `name` is what follows `MPI_`.
pub fn wrapper_of(name: &[u8]) -> Option<&'static Wrapper> {
    macro_rules! offer {
        ($name:literal $suffix:literal $arguments:tt $operation:expr) => {
            if name == concat!($name, $suffix).as_bytes() {
                return Some(wrapper!($name $suffix $arguments $operation));
            }
        };
    }

    macro_rules! functions {
        ($($($name:literal)+: $arguments:tt $operation:expr;)*) => {
            $($(offer!($name "" $arguments $operation);)+)*
        };
    }

    /// These also have a variant with large counts.
    macro_rules! with_large_counts {
        ($($($name:literal)+: $arguments:tt $operation:expr;)*) => {
            $($(offer!($name "" $arguments $operation); offer!($name "_c" $arguments $operation);)+)*
        };
    }

    /// Each is one that blocks, and one that takes a request too.
    macro_rules! collectives {
        ($list:ident: $($blocking:literal $starting:literal ($($argument:ident)*) $kind:ident $size:ident;)*) => {
            $list! {$(
                $blocking: ($($argument)* comm) Collective($kind, $size);
                $starting: ($($argument)* comm request) Collective($kind, $size);
            )*}
        };
    }

    with_large_counts! {
        "Send" "Ssend" "Bsend" "Rsend": (a count datatype peer tag comm) Message(Send);
        "Isend" "Issend" "Ibsend" "Irsend": (a count datatype peer tag comm request) Message(Send);
        "Recv": (a count datatype peer tag comm status) Message(Recv);
        "Irecv": (a count datatype peer tag comm request) Message(Recv);
        "Send_init" "Ssend_init" "Bsend_init" "Rsend_init": (a count datatype peer tag comm request) Persistent(Send);
        "Recv_init": (a count datatype peer tag comm request) Persistent(Recv);
        "Sendrecv": (a count datatype peer tag b other_count other_type source source_tag comm status) SendReceive;
        "Sendrecv_replace": (a count datatype peer tag source source_tag comm status) SendReceive;
        "Mrecv": (a count b c d) Other;
    }

    collectives! { with_large_counts:
        "Allreduce" "Iallreduce" (a b count datatype c) AllReduce Even;
        "Reduce" "Ireduce" (a b count datatype c peer) Reduce Even;
        "Reduce_scatter_block" "Ireduce_scatter_block" (a b count datatype c) ReduceScatter Even;
        "Scan" "Iscan" (a b count datatype c) Scan Even;
        "Exscan" "Iexscan" (a b count datatype c) Scan Even;
        "Bcast" "Ibcast" (a count datatype peer) Broadcast Even;
        "Allgather" "Iallgather" (buffer count datatype a other_count other_type) AllGather Even;
        "Alltoall" "Ialltoall" (buffer count datatype a other_count other_type) AllToAll Even;
        "Gather" "Igather" (buffer count datatype a other_count other_type peer) Gather Even;
        "Scatter" "Iscatter" (a other_count other_type buffer count datatype peer) Scatter Even;
    }

    collectives! { functions:
        "Barrier" "Ibarrier" () Barrier Even;
        "Reduce_scatter" "Ireduce_scatter" (a b counts datatype c) ReduceScatter Sum;
        "Allgatherv" "Iallgatherv" (buffer count datatype a other_counts b other_type) AllGather Uneven;
        "Gatherv" "Igatherv" (buffer count datatype a other_counts b other_type peer) Gather Uneven;
        "Scatterv" "Iscatterv" (a other_counts b other_type buffer count datatype peer) Scatter Uneven;
        "Alltoallv" "Ialltoallv" (buffer counts a datatype b other_counts c other_type) AllToAll Sum;
        "Alltoallw" "Ialltoallw" (buffer counts a types b other_counts c other_types) AllToAll Sum;
    }

    functions! {
        "Mprobe": (peer tag comm a status) MatchedProbe;
        "Improbe": (peer tag comm flag a status) MatchedProbe;
        "Start": (request) StartOne;
        "Startall": (length request) StartAll;
        "Wait": (request status) Complete(One);
        "Test": (request flag status) Complete(One);
        "Waitall": (length request status) Complete(All);
        "Testall": (length request flag status) Complete(All);
        "Waitany": (length request index status) Complete(Any);
        "Testany": (length request index flag status) Complete(Any);
        "Waitsome": (length request found index status) Complete(WaitSome);
        "Testsome": (length request found index status) Complete(TestSome);
        "Request_free": (request) FreeRequest;

        "Comm_dup": (comm comm_at) Duplicate;
        "Comm_dup_with_info": (comm a comm_at) Duplicate;
        "Comm_idup": (comm comm_at a) Duplicate;
        "Comm_create" "Cart_sub": (comm a comm_at) NewCommunicator;
        "Comm_split" "Comm_create_group": (comm a b comm_at) NewCommunicator;
        "Comm_split_type": (comm a b c comm_at) NewCommunicator;
        "Cart_create" "Graph_create": (comm a b c d comm_at) NewCommunicator;
        "Dist_graph_create": (comm a b c d e f g comm_at) NewCommunicator;
        "Dist_graph_create_adjacent": (comm a b c d e f g h comm_at) NewCommunicator;
        "Comm_free" "Comm_disconnect": (comm_at) FreeCommunicator;
        "Comm_set_name": (comm name) NameCommunicator;

        "Probe": (a b c d) Other;
        "Win_fence": (a b) Other;
        "Neighbor_allgather" "Neighbor_alltoall": (a b c d e f g) Other;
        "Neighbor_allgatherv": (a b c d e f g h) Other;
        "Neighbor_alltoallv" "Neighbor_alltoallw": (a b c d e f g h comm) Other;
    }
    None
}
