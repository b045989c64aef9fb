//! Live memory, by the place in the program that allocated it, and its peaks.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracer_events::{Allocation, ContextId, MemoryKind, Stack, ThreadId, Timestamp};

use super::ranges::ScopeId;

pub type SiteId = usize;
/// A context's memory of one kind, or for `None` all that is on a GPU.
pub type AccountId = Option<(Option<ContextId>, MemoryKind)>;

/// Where blocks come from: a call stack, or without one, a set of ranges.
pub struct Site {
    pub stack: Option<Stack>,
    pub scope: ScopeId,
    pub kind: MemoryKind,
    pub context: Option<ContextId>,
    /// Of its first block.
    pub thread: ThreadId,
    pub live: Amount,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Amount {
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub site: SiteId,
    pub bytes: u64,
    pub at: Timestamp,
}

#[derive(Default)]
pub struct Account {
    pub live: u64,
    /// Set when the time filter ends.
    pub live_at_end: Option<u64>,
    pub peak: u64,
    pub peak_at: Timestamp,
    /// How many peaks there have been.
    peaks: u64,
    holders: FxHashMap<SiteId, Holding>,
}

/// What it held at a peak is saved when it first changes after that, so a new peak costs nothing.
#[derive(Default)]
struct Holding {
    live: Amount,
    at_peak: Amount,
    saved_for: u64,
}

#[derive(Default)]
pub struct Ledger {
    pub sites: Vec<Site>,
    pub has_ended: bool,
    index: FxHashMap<(Option<Stack>, ScopeId, MemoryKind, Option<ContextId>), SiteId>,
    pub blocks: FxHashMap<(MemoryKind, u64), Block>,
    pub accounts: BTreeMap<AccountId, Account>,
}

pub fn is_on_gpu(kind: MemoryKind) -> bool {
    !matches!(kind, MemoryKind::Pinned | MemoryKind::Registered)
}

impl Amount {
    fn change(&mut self, bytes: u64, grows: bool) {
        *self = match grows {
            true => Self { bytes: self.bytes.saturating_add(bytes), blocks: self.blocks + 1 },
            false => Self {
                bytes: self.bytes.saturating_sub(bytes),
                blocks: self.blocks.saturating_sub(1),
            },
        };
    }
}

impl Account {
    fn note_peak(&mut self, at: Timestamp) {
        if self.live > self.peak {
            (self.peak, self.peak_at, self.peaks) = (self.live, at, self.peaks + 1);
        }
    }

    /// Largest first.
    pub fn holders(&self, at_peak: bool) -> Vec<(SiteId, Amount)> {
        let amount = |holding: &Holding| {
            if at_peak && holding.saved_for == self.peaks { holding.at_peak } else { holding.live }
        };
        let mut holders: Vec<_> = self
            .holders
            .iter()
            .map(|(site, holding)| (*site, amount(holding)))
            .filter(|(_, amount)| amount.blocks > 0)
            .collect();
        holders.sort_by_key(|(site, amount)| (std::cmp::Reverse(amount.bytes), *site));
        holders
    }
}

impl Ledger {
    /// `counts` says whether a peak now would.
    pub fn allocate(&mut self, block: &Allocation, scope: ScopeId, counts: bool) -> Block {
        self.free(block);
        let &Allocation { at, thread, context, kind, address, bytes, ref stack } = block;
        let scope = if stack.is_some() { ScopeId::default() } else { scope };
        let site = *self.index.entry((stack.clone(), scope, kind, context)).or_insert_with(|| {
            self.sites.push(Site {
                stack: stack.clone(),
                scope,
                kind,
                context,
                thread,
                live: Amount::default(),
            });
            self.sites.len() - 1
        });
        let block = Block { site, bytes, at };
        self.blocks.insert((kind, address), block);
        self.change(block, true, counts.then_some(at));
        block
    }

    pub fn free(&mut self, block: &Allocation) -> Option<Block> {
        self.blocks
            .remove(&(block.kind, block.address))
            .inspect(|block| self.change(*block, false, None))
    }

    /// What is live counts from here on.
    pub fn note_peaks(&mut self, at: Timestamp) {
        self.accounts.values_mut().for_each(|account| account.note_peak(at));
    }

    pub fn note_end(&mut self) {
        self.has_ended = true;
        self.accounts
            .values_mut()
            .for_each(|account| _ = account.live_at_end.get_or_insert(account.live));
    }

    pub fn on_gpu(&self) -> Option<&Account> {
        self.accounts.get(&None)
    }

    fn change(&mut self, block: Block, grows: bool, peak_at: Option<Timestamp>) {
        let site = &mut self.sites[block.site];
        site.live.change(block.bytes, grows);
        for id in [Some((site.context, site.kind))]
            .into_iter()
            .chain(is_on_gpu(site.kind).then_some(None))
        {
            let account = self.accounts.entry(id).or_default();
            let holding = account.holders.entry(block.site).or_default();
            if std::mem::replace(&mut holding.saved_for, account.peaks) != account.peaks {
                holding.at_peak = holding.live;
            }
            holding.live.change(block.bytes, grows);
            account.live = if grows {
                account.live.saturating_add(block.bytes)
            } else {
                account.live.saturating_sub(block.bytes)
            };
            peak_at.inspect(|&at| account.note_peak(at));
        }
    }
}
