//! Limits on a reader process. They count CPU time, so load on the machine fails no document.

use std::time::Duration;

use chancery_runtime::actor::off_thread;

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// For a process that is blocked, and so never reaches a CPU limit.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(120);

pub enum Violation {
    PageCpuLimit,
    JobCpuBudget,
    Stalled,
}

pub struct Watchdog {
    page_cpu_limit: Duration,
    job_cpu_budget: Duration,
    last_sample: Option<Duration>,
    page_cpu_time: Duration,
    job_cpu_time: Duration,
    idle_time: Duration,
}

impl Watchdog {
    pub fn new(page_cpu_limit: Duration, job_cpu_budget: Duration) -> Self {
        let [page_cpu_time, job_cpu_time, idle_time] = [Duration::ZERO; 3];
        Self {
            page_cpu_limit,
            job_cpu_budget,
            last_sample: None,
            page_cpu_time,
            job_cpu_time,
            idle_time,
        }
    }

    pub fn start_page(&mut self) {
        (self.page_cpu_time, self.idle_time) = (Duration::ZERO, Duration::ZERO);
    }

    /// Call once per `SAMPLE_INTERVAL`. Without `/proc`, elapsed time counts as CPU time.
    pub async fn check_limits(&mut self, process_group: u32) -> Result<(), Violation> {
        let sample =
            off_thread(move || Ok(read_group_cpu_time(process_group))).await.ok().flatten();
        let increase = match sample {
            Some(sample) => sample.saturating_sub(self.last_sample.unwrap_or(sample)),
            None => SAMPLE_INTERVAL,
        };
        self.last_sample = self.last_sample.max(sample);
        self.page_cpu_time += increase;
        self.job_cpu_time += increase;
        self.idle_time =
            if increase.is_zero() { self.idle_time + SAMPLE_INTERVAL } else { Duration::ZERO };
        if self.page_cpu_time > self.page_cpu_limit {
            Err(Violation::PageCpuLimit)
        } else if self.job_cpu_time > self.job_cpu_budget {
            Err(Violation::JobCpuBudget)
        } else if self.idle_time > STALL_TIMEOUT {
            Err(Violation::Stalled)
        } else {
            Ok(())
        }
    }
}

/// Sums the CPU time of the group's processes and their reaped children, which includes Tesseract.
fn read_group_cpu_time(process_group: u32) -> Option<Duration> {
    /// Linux reports times in units of `USER_HZ`, which is 100.
    const MILLISECONDS_PER_TICK: u64 = 10;
    let tick_counts = std::fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| {
        entry.file_name().to_str()?.parse::<u32>().ok()?;
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        // After the command name, proc_pid_stat(5) has `pgrp` at index 2 and the four times at 11 to 14.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let times = fields.get(11..15).filter(|_| fields[2].parse() == Ok(process_group))?;
        Some(times.iter().flat_map(|ticks| ticks.parse::<u64>()).sum::<u64>())
    });
    Some(Duration::from_millis(tick_counts.reduce(u64::saturating_add)? * MILLISECONDS_PER_TICK))
}
