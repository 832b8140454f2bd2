//! Carries one run's events and result to other threads. The run never waits for them.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use stockade_fs::lock;

use super::capture::unfinished_character;
use crate::timeline::{ActivityBuffer, Sample};
use crate::{Change, Denial, Error, Event, EventKind, Polled, Report};

/// Output that has not been taken is joined into events of about this size.
const EVENT_BYTES: usize = 64 * 1024;
/// How far the consumer of a job's events may fall behind before it loses the oldest output.
const BACKLOG_BYTES: usize = 4 << 20;
/// After new output a poll waits this much longer, so that a command's last output and its end
/// arrive together.
const LINGER: Duration = Duration::from_millis(25);

#[derive(Debug)]
pub struct EventStream {
    pub run: String,
    limit: usize,
    is_polled: bool,
    state: Mutex<State>,
    changed: Condvar,
    activity: Option<Arc<ActivityBuffer>>,
}

#[derive(Debug, Default)]
struct State {
    events: VecDeque<EventKind>,
    /// The memory that the output among them takes.
    backlog: usize,
    streams: [Stream; 2],
    denials: Vec<Denial>,
    was_truncated: bool,
    has_dropped: bool,
    result: Option<Result<Report, Error>>,
}

#[derive(Debug, Default)]
struct Stream {
    /// The start of a character whose rest has not come.
    unfinished: Vec<u8>,
    /// How much has gone into events.
    sent: usize,
    unpolled: String,
}

impl EventStream {
    /// `limit` bounds each stream's unpolled output if the run `is_polled`, and else its events.
    /// `activity` is told too, and has bounds of its own.
    pub fn new(
        run: String,
        limit: u64,
        is_polled: bool,
        activity: Option<Arc<ActivityBuffer>>,
    ) -> Self {
        Self {
            run,
            limit: limit.try_into().unwrap_or(usize::MAX),
            is_polled,
            state: Mutex::default(),
            changed: Condvar::new(),
            activity,
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    pub fn push(&self, event: EventKind) {
        if let (Some(activity), &EventKind::Telemetry { elapsed_ms, cpu_ms, memory_bytes }) =
            (&self.activity, &event)
        {
            activity.sample(Sample { elapsed_ms, cpu_ms, memory_bytes });
        }
        let is_telemetry = |event: &EventKind| matches!(event, EventKind::Telemetry { .. });
        self.change(|state| {
            state.events.retain(|earlier| !(is_telemetry(earlier) && is_telemetry(&event)));
            state.events.push_back(event);
        });
    }

    pub fn denial(&self, denial: &Denial) {
        if let Some(activity) = &self.activity {
            activity.denial(denial);
        }
        self.change(|state| state.add_denial(denial));
    }

    pub fn output(&self, stream: usize, bytes: &[u8]) {
        if let Some(activity) = &self.activity {
            activity.output(bytes);
        }
        self.change(|state| {
            if state.streams[stream].sent > self.limit && !self.is_polled {
                return;
            }
            let mut whole = std::mem::take(&mut state.streams[stream].unfinished);
            whole.extend(bytes);
            state.streams[stream].unfinished =
                whole.split_off(whole.len() - unfinished_character(&whole));
            self.text(state, stream, &String::from_utf8_lossy(&whole));
        });
    }

    fn text(&self, state: &mut State, stream: usize, text: &str) {
        let Stream { sent, unpolled, .. } = &mut state.streams[stream];
        if self.is_polled {
            unpolled.push_str(text);
            // Dropping in large steps keeps a flood cheap.
            if unpolled.len() > self.limit {
                unpolled.drain(..boundary(unpolled, unpolled.len() - self.limit / 2));
                state.has_dropped = true;
            }
        }
        let room = if self.is_polled { usize::MAX } else { self.limit.saturating_sub(*sent) };
        let fitting = &text[..boundary(text, room)];
        *sent = sent.saturating_add(text.len());
        state.add_output(stream, fitting);
        if self.is_polled {
            state.drop_output_past(BACKLOG_BYTES.max(self.limit));
        }
        if fitting.len() < text.len() && !std::mem::replace(&mut state.was_truncated, true) {
            state.events.push_back(EventKind::Truncated {});
        }
    }

    pub fn finish(&self, result: Result<Report, Error>) {
        if let Some(activity) = &self.activity {
            activity.finish(&result);
        }
        self.change(|state| {
            for stream in 0..2 {
                let rest = std::mem::take(&mut state.streams[stream].unfinished);
                self.text(state, stream, &String::from_utf8_lossy(&rest));
            }
            if let Ok(report) = &result {
                report.denials.iter().for_each(|denial| state.add_denial(denial));
                state.events.extend(report.packages.iter().cloned().map(EventKind::Package));
                state.events.extend(report.changes.iter().flatten().filter_map(Change::as_event));
                state.events.push_back(EventKind::Finished { report: Box::new(report.clone()) });
            }
            state.result = Some(result);
        });
    }

    fn until(&self, is_ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(lock(&self.state), |state| !is_ready(state))
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the next event. `None` follows the last.
    pub fn next(&self) -> Option<Event> {
        let mut state = self.until(|state| !state.events.is_empty() || state.result.is_some());
        let kind = state.events.pop_front()?;
        state.backlog -= output_bytes(&kind);
        Some(Event { run: self.run.clone(), kind })
    }

    pub fn is_running(&self) -> bool {
        lock(&self.state).result.is_none()
    }

    pub fn wait(&self) -> Result<Report, Error> {
        loop {
            if let Some(result) = &self.until(|state| state.result.is_some()).result {
                return result.clone();
            }
        }
    }

    pub fn poll(&self, wait: Duration) -> Result<Polled, Error> {
        let pause = |state, time, is_over: fn(&State) -> bool| {
            let waited = self.changed.wait_timeout_while(state, time, |state: &mut State| {
                state.result.is_none() && !is_over(state)
            });
            waited.unwrap_or_else(PoisonError::into_inner)
        };
        let (state, waited) = pause(lock(&self.state), wait, |state| {
            state.streams.iter().any(|stream| !stream.unpolled.is_empty())
        });
        let (mut state, _) = pause(
            state,
            if waited.timed_out() { Duration::ZERO } else { LINGER.min(wait) },
            |_| false,
        );
        let report = state.result.clone().transpose()?;
        let [stdout, stderr] =
            state.streams.each_mut().map(|stream| std::mem::take(&mut stream.unpolled));
        Ok(Polled {
            stdout,
            stderr,
            truncated: std::mem::take(&mut state.has_dropped),
            running: report.is_none(),
            report,
        })
    }
}

impl State {
    fn add_output(&mut self, stream: usize, new: &str) {
        match (self.events.back_mut(), stream) {
            _ if new.is_empty() => {}
            (Some(EventKind::Stdout { text }), 0) | (Some(EventKind::Stderr { text }), 1)
                if text.len() < EVENT_BYTES =>
            {
                text.push_str(new);
                self.backlog += new.len();
            }
            _ => {
                let event = match stream {
                    0 => EventKind::Stdout { text: new.into() },
                    _ => EventKind::Stderr { text: new.into() },
                };
                self.backlog += output_bytes(&event);
                self.events.push_back(event);
            }
        }
    }

    /// Drops the oldest output, and leaves one `Truncated` in its place.
    fn drop_output_past(&mut self, most: usize) {
        while self.backlog > most
            && let Some(oldest) = self.events.iter().position(|event| output_bytes(event) > 0)
        {
            self.backlog -= output_bytes(&self.events[oldest]);
            match self.events.range(..oldest).any(|it| matches!(it, EventKind::Truncated {})) {
                true => drop(self.events.remove(oldest)),
                false => self.events[oldest] = EventKind::Truncated {},
            }
        }
    }

    fn add_denial(&mut self, denial: &Denial) {
        let known = self.denials.len();
        crate::denials::record(&mut self.denials, denial.clone());
        self.events.extend(self.denials[known..].iter().cloned().map(EventKind::Denial));
    }
}

/// The event counts too, since two streams that take turns can make one for each byte.
fn output_bytes(event: &EventKind) -> usize {
    match event {
        EventKind::Stdout { text } | EventKind::Stderr { text } => size_of_val(event) + text.len(),
        _ => 0,
    }
}

/// The last character boundary at or before `index`.
fn boundary(text: &str, index: usize) -> usize {
    (0..=index.min(text.len())).rfind(|&index| text.is_char_boundary(index)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drained(events: &EventStream) -> Vec<EventKind> {
        lock(&events.state).events.drain(..).collect()
    }

    #[test]
    fn no_event_splits_a_character() {
        let events = EventStream::new(String::new(), 100, false, None);
        let texts = "a€".bytes().flat_map(|byte| {
            events.output(0, &[byte]);
            drained(&events)
        });
        assert_eq!(
            texts.collect::<Vec<_>>(),
            ["a", "€"].map(|text| EventKind::Stdout { text: text.into() })
        );
    }

    #[test]
    fn consumer_that_is_away_gets_a_jobs_latest_output_in_bounded_memory() {
        let events = EventStream::new(String::new(), 10, true, None);
        for tick in 0..1000 {
            events.output(0, "€".repeat(4000).as_bytes());
            events.push(EventKind::Telemetry { elapsed_ms: tick, cpu_ms: 0, memory_bytes: 0 });
        }
        events.output(1, b"end");
        let kept = drained(&events);
        let last = EventKind::Telemetry { elapsed_ms: 999, cpu_ms: 0, memory_bytes: 0 };
        assert_eq!(kept[0], EventKind::Truncated {});
        assert_eq!(kept[kept.len() - 2..], [last, EventKind::Stderr { text: "end".into() }]);
        assert_eq!(kept.iter().filter(|event| output_bytes(event) == 0).count(), 2);
        assert!(kept.iter().map(output_bytes).sum::<usize>() <= BACKLOG_BYTES);
        let polled = events.poll(Duration::ZERO).unwrap();
        assert!(polled.truncated && (1..=10).contains(&polled.stdout.len()));
    }
}
