use daybook_model::{Catalogue, DefinitionFile, Metric, Subject};
use proptest::prelude::*;

const EXAMPLE: &str = include_str!("../../../../examples/daybook.toml");
const REFERENCE: &str = include_str!("../../../../docs/definitions.md");

fn names(metrics: &[Metric]) -> Vec<&str> {
    metrics.iter().map(|metric| metric.name.as_str()).collect()
}

fn problem(text: &str) -> String {
    Catalogue::parse(text).unwrap_err().0
}

/// Each case is the example with one piece replaced.
fn check_problems(cases: &[(&str, &str, &str)]) {
    for (right, wrong, advice) in cases {
        let text = EXAMPLE.replacen(right, wrong, 1);
        let line = text.lines().position(|line| line.contains(wrong.lines().last().unwrap())).unwrap() + 1;
        let problem = problem(&text);
        assert!(
            problem.starts_with(&format!("line {line}: ")) && problem.contains(advice),
            "{wrong}: {problem}"
        );
    }
}

#[test]
fn the_example_keeps_its_declared_order() {
    let catalogue = Catalogue::parse(EXAMPLE).unwrap();
    assert_eq!(names(&catalogue.metrics)[..4], ["orders", "gross", "refunds", "fees"]);
    assert_eq!(
        catalogue.subjects.iter().map(Subject::name).collect::<Vec<_>>(),
        ["sales", "monthly", "top_buyers"]
    );
    assert_eq!(catalogue.metric("gross").unwrap().label(), "Gross sales");
    assert_eq!(
        serde_json::from_str::<Catalogue>(&serde_json::to_string(&catalogue).unwrap()).unwrap(),
        catalogue
    );
}

#[test]
fn the_examples_in_the_reference_make_one_valid_file() {
    let blocks = REFERENCE.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap());
    let catalogue = Catalogue::parse(&blocks.collect::<String>()).unwrap();
    assert_eq!((catalogue.subjects.len(), catalogue.mappings.len()), (2, 1));
}

#[test]
fn a_definition_holds_just_the_metrics_it_needs_in_working_order() {
    let definition = Catalogue::parse(EXAMPLE).unwrap().definition("monthly", 1).unwrap();
    assert_eq!(names(&definition.metrics), ["gross", "refunds", "fees", "net", "buyers", "returning"]);
    assert_eq!(definition.lags(), [1, 2].into());
}

#[test]
fn numeric_fields_are_those_that_are_added_or_compared() {
    let numeric = Catalogue::parse(&EXAMPLE.replace("\"fee\"", "\"Card Fee\"")).unwrap().numeric_fields();
    assert_eq!(numeric.fields().collect::<Vec<_>>(), ["amount", "card_fee"]);
    assert!(numeric.measures("Amount").iter().all(|measure| !measure.takes("login")));
}

#[test]
fn a_file_means_the_same_however_it_is_saved_or_typed() {
    let clean = DefinitionFile::parse(EXAMPLE).unwrap();
    for text in [
        format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")),
        EXAMPLE.replace("\"08:00\"", "08:00").replace("top = 10", "top = \"10\""),
        EXAMPLE
            .replace("\"08:00\"", "08:00:00")
            .replace("\"day\"", "\"daily\"")
            .replace("\"week\"", "\"weekly\""),
        EXAMPLE.replace("\"08:00\"", "\"8:00\"").replace("\"day\"", "\"Day\"").replace("\"sum\"", "\"SUM\""),
        EXAMPLE.replace("[\"channel\"]", "\"channel\"").replace("[\"staff\"]", "\"staff\""),
        EXAMPLE.replace("\"region\"]", "\"region\", \"currency\"]").replace("Asia/Shanghai", "asia/shanghai"),
    ] {
        let file = DefinitionFile::parse(&text).unwrap();
        assert_eq!((&file.tenants, &file.catalogue), (&clean.tenants, &clean.catalogue));
    }
}

#[test]
fn where_matches_text_exactly() {
    let text = r#"metrics.n = { aggregate = "count", where = { Currency = "usd", shop = [7, "007"], kind = { not = "test" } } }"#;
    let catalogue = Catalogue::parse(text).unwrap();
    let filter = &catalogue.metrics[0].measure().unwrap().filter;
    let matches = |shop, kind| {
        filter.matches(|field| {
            if field == "shop" {
                shop
            } else if field == "kind" {
                kind
            } else {
                Some("USD")
            }
        })
    };
    assert!(matches(Some("7"), None) && matches(Some("007"), Some("Test")));
    assert!(!matches(Some("07"), None) && !matches(None, None) && !matches(Some("7"), Some("test")));
}

#[test]
fn an_unknown_key_or_name_shows_its_line_and_the_nearest_name() {
    assert_eq!(
        problem("[metrics]\r\nn = { agregate = \"count\" }\r\n"),
        "line 2: unknown key `agregate`; did you mean `aggregate`?\n    n = { agregate = \"count\" }"
    );
    check_problems(&[
        ("[reports.sales]", "[report.sales]", "did you mean `reports`?"),
        ("timezone", "time_zone", "did you mean `timezone`?"),
        ("Asia/Shanghai", "Shanghai", "did you mean `Asia/Shanghai`?"),
        ("\"distinct\"", "\"distnct\"", "did you mean `distinct`?"),
        ("\"distinct\"", "\"avg\"", "did you mean `average`?"),
        ("\"day\"", "\"days\"", "did you mean `day`?"),
        ("\"day\"", "\"fortnight\"", "choose from: hour, day, week"),
        (
            "gross - refunds",
            "gross - refund ",
            "metrics.net: unknown metric `refund`; did you mean `refunds`?",
        ),
        ("[\"net\", \"buyers\"", "[\"net\",\n\"Buyers\"", "did you mean `buyers`?"),
        ("metric = \"gross\"", "metric = \"gros\"", "did you mean `gross`?"),
        ("{ not =", "{ nott =", "did you mean `not`?"),
        ("compare = 1", "[mappings.bank]\ntime_colum = \"Date\"", "did you mean `time_column`?"),
        ("compare = 1", "[mappings.bank]\ntimezone = \"Berlin\"", "did you mean `Europe/Berlin`?"),
    ]);
}

#[test]
fn what_would_be_ignored_or_give_an_empty_figure_is_refused() {
    check_problems(&[
        ("\"Asia/Shanghai\"", "\"UTC\"\ngroup = \"shops\"", "goes at the top"),
        ("decimals = 2", "event = \"x\"", "`event` does not go with `formula`"),
        ("field = \"fee\"", "field = \"fee\", lag = 2", "`lag` does not go with `sum`"),
        ("field = \"fee\"", "unit = \"kg\"", "`fees` needs `field` or `expression`"),
        ("[\"channel\"]", "[\"time.month\"]", "takes \"time.hour\" and \"time.day\""),
        ("[\"staff\"]", "[1.50]", "put each in quotes"),
        ("[\"staff\"]", "[]", "at least one value"),
        ("top = 10", "top = 0", "from 1 to 100000"),
        ("\"08:00\"", "\"8am\"", "neither a time"),
        ("\"08:00\"", "“08:00”", "retype `“` (U+201C)"),
        ("top = 10", "top =\u{a0}10", "U+00A0"),
    ]);
}

#[test]
fn names_must_not_clash() {
    check_problems(&[
        ("basket   ", "currency", "cannot be named `currency`"),
        ("basket    =", "gross  =", "duplicate key"),
        ("[rankings.top_buyers]", "[rankings.sales]", "cannot both be named"),
        ("[reports.monthly]", "[reports.\"../x\"]", "cannot name a report"),
        ("\"returning\"]", "\"net\"]", "listed twice"),
        ("target = \"user_id\"", "target = \"currency\"", "cannot be ranked"),
    ]);
    assert!(problem(&EXAMPLE.replace("\"region\"", "\"fees\"")).contains("columns would be named `fees`"));
    assert!(
        problem(&EXAMPLE.replace("returning", "net_change")).contains("columns would be named `net_change`")
    );
}

#[test]
fn a_formula_cannot_depend_on_itself() {
    let text = EXAMPLE.replace("- fees", "- basket").replace("gross / orders", "net / orders");
    assert!(problem(&text).contains("itself: net → basket → net"));
}

#[test]
fn the_first_twenty_problems_are_shown_with_the_count_of_the_rest() {
    let problems = problem(&(0..25).map(|number| format!("metrics.m{number} = {{}}\n")).collect::<String>());
    assert_eq!(problems.matches("needs `aggregate` or `formula`").count(), 20);
    assert!(problems.ends_with("and 5 more problems"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let chain = |length: usize| -> String {
        let formulas = (0..length).map(|n| format!("metrics.m{n}.formula = \"m{0} + m{0}\"\n", n + 1));
        formulas.chain([format!("metrics.m{length}.aggregate = \"count\"\n")]).collect()
    };
    assert_eq!(Catalogue::parse(&chain(32)).unwrap().metrics_for(&["m0".into()]).unwrap().len(), 33);
    assert!(problem(&chain(33)).contains("more than 32 deep"));
    let declared_from_the_bottom: Vec<_> = chain(33).lines().rev().map(str::to_owned).collect();
    assert!(problem(&declared_from_the_bottom.join("\n")).contains("more than 32 deep"));
    assert!(problem(&chain(500)).contains("may have 500, not 501"));
    assert!(problem(&"#".repeat(DefinitionFile::BYTES_MAX + 1)).contains("split it"));
    assert!(problem(&format!("a = {}", "[".repeat(100_000))).starts_with("line 1: "));
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn a_damaged_file_is_read_or_refused_at_a_line(start in 0..EXAMPLE.len(), length in 0..9usize, patch in "[\\]\\[{}=\"`.,a0é\n-]{0,3}") {
        let text = format!("{}{patch}{}", &EXAMPLE[..start], EXAMPLE.get(start + length..).unwrap_or_default());
        let outcome = Catalogue::parse(&text);
        prop_assert!(outcome.as_ref().err().is_none_or(|problem| problem.0.starts_with("line ")), "{:?}", outcome);
    }
}
