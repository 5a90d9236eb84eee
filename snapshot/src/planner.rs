//! Decides what each worker does next. No I/O.
//!
//! A split joins `unfinished` in the same step that moves `planned_through` past it, so every
//! state of a job's progress accounts for every key.

use std::collections::VecDeque;

use rowferry_model::scan::{Bound, Split};
use rowferry_model::state::CopyProgress;
use rowferry_model::{Error, Result};

use crate::Job;

/// A split of this size is read in milliseconds, and is cheap to repeat after a crash.
pub(crate) const SPLIT_BYTES: u64 = 4 << 20;

/// Until a split has shown how large the rows really are.
const FIRST_SPLIT_ROWS: u64 = 1000;

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Find the end of the job's next split, and report it to [`Planner::cut`].
    Probe {
        job: usize,
        after: Option<Bound>,
        rows: u64,
    },
    Read {
        job: usize,
        split: Split,
    },
    /// What another worker is doing may yield more work.
    Wait,
    Done,
}

struct Plan {
    progress: CopyProgress,
    split_rows: u64,
}

pub(crate) struct Planner {
    plans: Vec<Plan>,
    unread: VecDeque<(usize, Split)>,
    /// Jobs with more to cut and no probe under way.
    uncut: VecDeque<usize>,
    /// Workers with a step under way.
    busy: usize,
}

impl Planner {
    pub(crate) fn new(jobs: &[Job]) -> Self {
        let plans: Vec<Plan> = jobs.iter().map(Plan::new).collect();
        // Small tables go first: they are ready sooner, and a large one keeps all workers busy.
        let mut order: Vec<usize> = (0..jobs.len()).collect();
        order.sort_by_key(|&job| jobs[job].scan.estimated_rows);
        let unfinished = |&job: &usize| {
            plans[job].progress.unfinished.iter().map(move |split| (job, split.clone()))
        };
        let unread = order.iter().flat_map(unfinished).collect();
        let uncut = order.into_iter().filter(|&job| !plans[job].progress.planned_all).collect();
        Self { plans, unread, uncut, busy: 0 }
    }

    pub(crate) fn next(&mut self) -> Step {
        if let Some((job, split)) = self.unread.pop_front() {
            self.busy += 1;
            return Step::Read { job, split };
        }
        let Some(job) = self.uncut.pop_front() else {
            return if self.busy > 0 { Step::Wait } else { Step::Done };
        };
        self.busy += 1;
        let plan = &self.plans[job];
        Step::Probe { job, after: plan.progress.planned_through.clone(), rows: plan.split_rows }
    }

    /// Takes a probe's answer, and gives the split that it ends.
    pub(crate) fn cut(&mut self, job: usize, through: Option<Bound>) -> Result<Split> {
        let progress = &mut self.plans[job].progress;
        let after = progress.planned_through.clone();
        match &through {
            None => progress.planned_all = true,
            Some(_) if through == after => {
                return Err(Error::halt(
                    "the source orders this key unlike it compares it, so \
                    the copy makes no progress",
                ));
            }
            Some(bound) => {
                progress.planned_through = Some(bound.clone());
                self.uncut.push_front(job);
            }
        }
        let split = Split::Range { after, through };
        progress.unfinished.push(split.clone());
        Ok(split)
    }

    /// Cuts a range that is being read at `bound`. Gives the head, and queues the rest. The two
    /// cover the range wherever the bound lies.
    pub(crate) fn divide(&mut self, job: usize, split: &Split, bound: Bound) -> Split {
        let Split::Range { after, through } = split.clone() else { return split.clone() };
        if [&after, &through].iter().any(|end| end.as_ref() == Some(&bound)) {
            return split.clone();
        }
        let head = Split::Range { after, through: Some(bound.clone()) };
        let rest = Split::Range { after: Some(bound), through };
        let plan = &mut self.plans[job];
        plan.remove(split);
        plan.progress.unfinished.extend([head.clone(), rest.clone()]);
        self.unread.push_front((job, rest));
        head
    }

    pub(crate) fn finish(
        &mut self,
        job: usize,
        split: &Split,
        rows: u64,
        bytes: u64,
    ) -> &CopyProgress {
        self.busy -= 1;
        let plan = &mut self.plans[job];
        plan.remove(split);
        plan.progress.rows += rows;
        if let Some(row_bytes) = bytes.checked_div(rows) {
            plan.split_rows = rows_in_split(row_bytes);
        }
        &plan.progress
    }
}

impl Plan {
    fn new(job: &Job) -> Self {
        let mut progress = job.progress.clone();
        if progress == CopyProgress::default() {
            if job.scan.split_key.is_empty() {
                progress.planned_all = true;
                progress.unfinished.push(Split::Range { after: None, through: None });
            } else if job.scan.split_key.iter().any(|part| part.column.nullable) {
                progress.unfinished.push(Split::Nulls);
            }
        }
        let split_rows = rows_in_split(job.scan.estimated_row_bytes).min(FIRST_SPLIT_ROWS);
        Self { progress, split_rows }
    }

    fn remove(&mut self, split: &Split) {
        let unfinished = &mut self.progress.unfinished;
        if let Some(at) = unfinished.iter().position(|other| other == split) {
            unfinished.remove(at);
        }
    }
}

pub(crate) fn rows_in_split(row_bytes: u64) -> u64 {
    (SPLIT_BYTES / row_bytes.max(1)).max(1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rowferry_model::scan::{Relation, Scan};
    use rowferry_model::schema::{Column, KeyPart};

    use super::*;

    fn job(rows: u64, progress: CopyProgress) -> Job {
        let column = Column {
            name: "id".into(),
            kind: None,
            read_as: None,
            nullable: false,
            declared: "int".into(),
            collation: None,
        };
        let scan = Scan {
            relation: Relation::Query(String::new()),
            columns: Vec::new(),
            split_key: vec![KeyPart { column, descending: false, indexed_whole: true }],
            estimated_rows: rows,
            estimated_row_bytes: SPLIT_BYTES / 10,
        };
        Job { scan, progress }
    }

    fn number(bound: Option<&Bound>) -> Option<u64> {
        bound.map(|bound| bound.0[0].parse().unwrap())
    }

    /// Workers finish in random order, and a crash loses all but the recorded progress.
    #[test]
    fn every_key_is_copied_whatever_the_order_and_crashes() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let size = random.u64(0..300);
            let mut recorded = CopyProgress::default();
            let mut copied = BTreeSet::new();
            while !recorded.is_complete() {
                let mut planner = Planner::new(&[job(size, recorded.clone())]);
                let mut busy = Vec::new();
                for _ in 0..random.usize(1..60) {
                    if busy.len() < 4 && random.bool() {
                        busy.push(planner.next());
                        continue;
                    }
                    random.shuffle(&mut busy);
                    match busy.pop() {
                        Some(Step::Probe { job, after, rows }) => {
                            let key = number(after.as_ref()).unwrap_or(0) + rows;
                            let bound = (key <= size).then(|| Bound(vec![key.to_string()]));
                            busy.push(Step::Read { job, split: planner.cut(job, bound).unwrap() });
                        }
                        Some(Step::Read { job, split }) => {
                            let Split::Range { after, through } = &split else { panic!() };
                            let first = number(after.as_ref()).unwrap_or(0) + 1;
                            let last = number(through.as_ref()).unwrap_or(size);
                            if first < last && random.u8(0..4) == 0 {
                                let bound = Bound(vec![random.u64(first..last).to_string()]);
                                busy.push(Step::Read {
                                    job,
                                    split: planner.divide(job, &split, bound),
                                });
                                continue;
                            }
                            copied.extend(first..=last);
                            let rows = last + 1 - first;
                            let bytes = rows * SPLIT_BYTES / random.u64(1..30);
                            recorded = planner.finish(job, &split, rows, bytes).clone();
                        }
                        _ => {}
                    }
                }
            }
            assert_eq!((copied.len() as u64, recorded.rows), (size, size), "seed {seed}");
        }
    }

    #[test]
    fn workers_spread_over_small_tables_and_share_a_large_one() {
        let jobs = [1_000_000, 5, 7].map(|rows| job(rows, CopyProgress::default()));
        let mut planner = Planner::new(&jobs);
        for expected in [1, 2, 0] {
            assert!(matches!(planner.next(), Step::Probe { job, .. } if job == expected));
        }
        assert_eq!(planner.next(), Step::Wait);
        planner.cut(0, Some(Bound(vec!["10".into()]))).unwrap();
        assert!(matches!(planner.next(), Step::Probe { job: 0, after: Some(_), .. }));
    }

    #[test]
    fn a_probe_that_makes_no_progress_is_an_error() {
        let mut planner = Planner::new(&[job(100, CopyProgress::default())]);
        let outcomes = [(); 2].map(|()| {
            planner.next();
            planner.cut(0, Some(Bound(vec!["10".into()]))).is_ok()
        });
        assert_eq!(outcomes, [true, false]);
    }
}
