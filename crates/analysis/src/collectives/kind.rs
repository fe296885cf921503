//! What a call asks of NCCL.

/// The operation of a part or a meeting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    Reduce,
    AllToAll,
    Gather,
    Scatter,
    Send,
    Recv,
    /// A send with its receive, or a kernel for some of either.
    SendRecv,
    /// A kernel whose name does not say.
    Unknown,
}

impl Kind {
    /// Each comes before any whose name begins its own.
    const NAMED: [Self; 11] = [
        Self::AllReduce,
        Self::AllGather,
        Self::ReduceScatter,
        Self::Broadcast,
        Self::Reduce,
        Self::AllToAll,
        Self::Gather,
        Self::Scatter,
        Self::SendRecv,
        Self::Send,
        Self::Recv,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "AllReduce",
            Self::AllGather => "AllGather",
            Self::ReduceScatter => "ReduceScatter",
            Self::Broadcast => "Broadcast",
            Self::Reduce => "Reduce",
            Self::AllToAll => "AllToAll",
            Self::Gather => "Gather",
            Self::Scatter => "Scatter",
            Self::Send => "Send",
            Self::Recv => "Recv",
            Self::SendRecv => "SendRecv",
            Self::Unknown => "Collective",
        }
    }

    /// What `name` begins with, however it is spelt: `AllGather_RING`, `_all_gather_base`.
    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.replace('_', "").to_ascii_lowercase();
        let mut all = Self::NAMED.into_iter();
        all.find(|kind| name.starts_with(&kind.name().to_ascii_lowercase()))
    }

    /// No rank can finish it before every rank has begun it.
    pub fn holds_all(self) -> bool {
        matches!(
            self,
            Self::AllReduce | Self::AllGather | Self::ReduceScatter | Self::AllToAll
        )
    }

    /// NCCL serves these with one kernel, by whose name they cannot be told apart.
    pub(super) fn is_made_of_sends(self) -> bool {
        use Kind::{AllToAll, Gather, Recv, Scatter, Send, SendRecv};
        matches!(self, AllToAll | Gather | Scatter | Send | Recv | SendRecv)
    }

    /// The size of a rank's largest buffer. Where ranks have shares, a message is one share.
    pub fn moved_bytes(self, message: u64, ranks: Option<u32>) -> Option<u64> {
        match self {
            Self::AllGather | Self::ReduceScatter | Self::Gather | Self::Scatter => {
                message.checked_mul(ranks?.into())
            }
            _ => Some(message),
        }
    }

    /// How many times those bytes cross a rank's link, as NVIDIA's `nccl-tests` count it.
    pub fn bus_factor(self, ranks: u32) -> f64 {
        let others = f64::from(ranks.saturating_sub(1)) / f64::from(ranks.max(1));
        match self {
            Self::AllReduce => 2.0 * others,
            Self::AllGather | Self::ReduceScatter | Self::AllToAll => others,
            Self::Gather | Self::Scatter => others,
            _ => 1.0,
        }
    }
}
