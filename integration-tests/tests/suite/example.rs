use std::fs;

use watchpot_integration_tests::Sandbox;

use crate::assert_contains;

#[test]
fn the_warehouse_reports_every_order_of_a_month_with_a_clock_change() {
    let sandbox = Sandbox::new("");
    for entry in
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/warehouse")).unwrap().map(Result::unwrap)
    {
        if entry.path().is_file() {
            fs::copy(entry.path(), sandbox.path().join(entry.file_name())).unwrap();
        }
    }
    let printed = sandbox.run("once . report.monthly --period 2025-10").success();
    assert_contains(&printed, &["out/report-2025-10.html", "Ran 778 instances"]);

    let hours: Vec<_> =
        fs::read_dir(sandbox.path().join("out/orders")).unwrap().map(|hour| hour.unwrap().path()).collect();
    assert_eq!(hours.len(), 31 * 24 + 1);
    let orders: String = hours.iter().map(|hour| fs::read_to_string(hour).unwrap()).collect();
    let kettles: u32 = orders.lines().filter_map(|order| order.strip_prefix("Kettle,")?.parse::<u32>().ok()).sum();
    let row = format!("<td>Kettle<td>{kettles}<td>€{}.00", kettles * 54);
    assert_contains(&sandbox.read("out/report-2025-10.html"), &["Teapot shop, 2025-10", "over 31 days", &row]);
}
