//! The profiler's spans, table and trace. No test depends on how long anything takes.

use serde_json::Value;
use vulkern::{Error, Profile, Result, Tensor};

use crate::common::profiled;
use crate::{open, refused};

fn ops(profile: &Profile) -> Vec<&str> {
    profile.spans().iter().map(|span| span.op).collect()
}

#[test]
fn a_profile_has_a_span_a_row_and_an_event_for_its_work() -> Result<()> {
    let device = open(|options| options)?;
    let x = Tensor::<f32>::ones(&device, [64])?;
    // More than one submission holds.
    let (y, profile) = profiled(&device, || (0..100).try_fold(x.neg()?, |y, _| y.add(1.0)))?;
    assert_eq!(y.to_vec()?, [99.0; 64]);
    assert_eq!(ops(&profile), [&["neg"][..], &["add"; 100]].concat());
    assert!(profile.spans().is_sorted_by_key(|span| span.start));

    let table = profile.to_string();
    let mut rows: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.pop().unwrap()[..2], ["all", "101"]);
    assert_eq!(rows.remove(0)[..3], ["op", "kernel", "calls"]);
    assert!(rows.is_sorted_by_key(|row| -row[3].parse::<f64>().unwrap()), "{table}");
    rows.sort();
    assert_eq!(rows.iter().map(|row| &row[..3]).collect::<Vec<_>>(), [["add", "binary", "100"], ["neg", "unary", "1"]]);

    let trace: Value = serde_json::from_str(&profile.to_trace()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!((events.len(), &events[0]["args"]["name"]), (102, &Value::from(device.info().name.clone())));
    for (event, span) in events[1..].iter().zip(profile.spans()) {
        assert!(event["ph"] == "X" && event["name"] == span.op && event["cat"] == span.kernel);
        for (key, time) in [("ts", span.start), ("dur", span.duration)] {
            assert!((event[key].as_f64().unwrap() - 1e6 * time.as_secs_f64()).abs() < 1e-3, "{key} is in microseconds");
        }
    }
    Ok(())
}

#[test]
fn a_replay_is_profiled_and_an_error_ends_the_profile() -> Result<()> {
    let device = open(|options| options)?;
    let x = Tensor::<f32>::ones(&device, [4])?;
    let graph = device.capture(|| x.neg()?.add(3.0))?;
    assert!(matches!(profiled(&device, || x.neg()?.sum(2)), Err(Error::Axis { .. })));
    refused(profiled(&device, || profiled(&device, || Ok(()))), &["another profile"]);
    // Where the driver caps loops, any kernel can fault, and a graph ends with a report.
    let ((), profile) = profiled(&device, || graph.replay())?;
    let replayed = ops(&profile);
    assert!(replayed == ["neg+add"] || replayed == ["neg+add", "faults"], "{replayed:?}");
    assert_eq!(graph.output().to_vec()?, [2.0; 4]);
    assert!(profiled(&device, || Ok(()))?.1.spans().is_empty());
    Ok(())
}
