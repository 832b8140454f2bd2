//! How far settings that aren't trusted may go.

use super::{
    ApprovalPolicy, HistoryLimits, IsolationLevel, Limits, Mode, ProcView, SeatbeltBase, Settings,
    Verdict, latest,
};

impl Settings {
    /// Only those of these settings that allow no more than the `earlier` ones.
    pub fn narrowing(&self, earlier: &[Self]) -> Self {
        fn lower<T: PartialOrd>(own: Option<T>, before: Option<T>) -> Option<T> {
            own.filter(|own| before.is_none_or(|before| *own <= before))
        }
        let limits = Limits::of(earlier);
        let approval = latest(earlier, |layer| layer.approval).unwrap_or(ApprovalPolicy::On);
        let rules = self.rules.iter().filter(|rule| rule.decision != Verdict::Allow);
        Self {
            source: self.source.clone(),
            mode: lower(self.mode, latest(earlier, |layer| layer.mode).or(Some(Mode::default()))),
            isolation: self.isolation.filter(|&level| level == IsolationLevel::Full),
            proc: self.proc.filter(|&view| view == ProcView::Empty),
            seatbelt_base: self.seatbelt_base.filter(|&base| base == SeatbeltBase::Deny),
            approval: lower(self.approval, Some(approval)),
            rules: rules.cloned().collect(),
            deny: self.deny.clone(),
            hide: self.hide.clone(),
            read_only: self.read_only.clone(),
            private_caches: self.private_caches.filter(|&is_private| is_private),
            direct_network: self.direct_network.filter(|is_direct| !is_direct),
            network: self.network.narrowing(),
            limits: Limits {
                timeout: lower(self.limits.timeout, limits.timeout),
                memory: lower(self.limits.memory, limits.memory),
                processes: lower(self.limits.processes, limits.processes),
                has_defaults: false,
                cpu_time: lower(self.limits.cpu_time, limits.cpu_time),
                millicores: lower(self.limits.millicores, limits.millicores),
                disk: lower(self.limits.disk, limits.disk),
                output: lower(self.limits.output, Some(limits.output_or_default())),
                // Less history protects less, and more fills the user's disk.
                history: HistoryLimits::default(),
            },
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(content: &[u8]) -> Result<Settings, crate::Invalid> {
        Settings::from_file("p.toml".as_ref(), content)
    }

    #[test]
    fn narrowing_keeps_nothing_that_widens() {
        let earlier = parse(b"[limits]\ntimeout = 10\nmemory = 10").unwrap();
        let text =
            b"mode = 'full-access'\nfiles = {write = ['/'], deny = ['a']}\nnetwork.direct = true\n\
                     env.pass = ['KEY']\nlimits = {timeout = 20, memory = 5}";
        assert_eq!(
            Ok(parse(text).unwrap().narrowing(&[earlier])),
            parse(b"files.deny = ['a']\nlimits.memory = 5")
        );
    }
}
