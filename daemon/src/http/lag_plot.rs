//! The lag of the last half hour, as a picture.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use maud::{Markup, html};

use crate::phrases::span;

pub(super) const INTERVAL: Duration = Duration::from_secs(1);

/// The time axis takes the first of these that holds every sample.
const WIDTHS_SECONDS: [f64; 4] = [120.0, 600.0, 1200.0, 1800.0];

/// Each is round, and so is its half. The axis goes on in multiples of the last.
const HEIGHTS_SECONDS: [f64; 12] =
    [1.0, 2.0, 4.0, 10.0, 20.0, 60.0, 240.0, 600.0, 1200.0, 3600.0, 14_400.0, 86_400.0];

/// Oldest first.
#[derive(Default)]
pub(super) struct LagHistory(VecDeque<(Instant, f64)>);

impl LagHistory {
    pub(super) fn record(&mut self, lag: Duration) {
        let [.., longest] = WIDTHS_SECONDS;
        while self.0.pop_front_if(|(at, _)| at.elapsed().as_secs_f64() > longest).is_some() {}
        self.0.push_back((Instant::now(), lag.as_secs_f64()));
    }

    pub(super) fn plot(&self) -> Markup {
        let oldest = self.0.front().map_or(0.0, |(at, _)| at.elapsed().as_secs_f64());
        let highest = self.0.iter().map(|&(_, lag)| lag).fold(0.0, f64::max);
        let ([.., widest], [.., tallest]) = (WIDTHS_SECONDS, HEIGHTS_SECONDS);
        let width = WIDTHS_SECONDS.into_iter().find(|&width| width >= oldest).unwrap_or(widest);
        let height = HEIGHTS_SECONDS.into_iter().find(|&height| height >= highest);
        let height = height.unwrap_or((highest / tallest).ceil() * tallest);
        let x = |age: f64| 100.0 - 100.0 * age / width;
        let point = |(at, lag): &(Instant, f64)| {
            format!("{:.2},{:.1} ", x(at.elapsed().as_secs_f64()), 100.0 - 100.0 * lag / height)
        };
        let points: String = self.0.iter().map(point).collect();
        html! {
            div.plot {
                div.heights { span { (span(height)) } span { (span(height / 2.0)) } span { "0" } }
                svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img"
                    aria-label={ "Lag over time, at most " (span(highest)) } {
                    path.grid d="M0 0H100M0 50H100M0 100H100" {}
                    polygon points={ (format!("{:.2},100 ", x(oldest))) (points) "100,100" } {}
                    polyline points=(points) {}
                }
                div.times { span { (span(width)) " ago" } span { (span(width / 2.0)) " ago" } span { "now" } }
            }
        }
    }
}
