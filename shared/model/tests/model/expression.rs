use daybook_model::{Decimal, Expression};
use proptest::prelude::*;

fn value(text: &str) -> String {
    let fields = [("a", "10.50"), ("b", "4"), ("zero", "0"), ("金额(元)", "-3"), ("order.total", "7")];
    let value_of = |name: &str| Decimal::parse(fields.iter().find(|field| field.0 == name)?.1).ok();
    let result = text.parse::<Expression>().unwrap().evaluate(2, &value_of).unwrap();
    result.map_or("null".to_owned(), |number| number.to_string())
}

#[test]
fn follows_the_usual_rules_of_arithmetic() {
    for (text, expected) in [
        ("a - b - 1", "5.50"),
        ("a + b * 2", "18.50"),
        ("(a + b) * -0.5", "-7.250"),
        ("a / b", "2.63"),
        ("100 * b / 3", "133.33"),
        ("ABS(`金额(元)`) + order.total", "10"),
        ("a / zero", "null"),
        ("a + missing", "null"),
        ("coalesce(missing, a / zero, b, a)", "4"),
    ] {
        assert_eq!(value(text), expected, "{text}");
    }
}

#[test]
fn lists_each_name_once() {
    assert_eq!("b * coalesce(a, b) - `c``d`".parse::<Expression>().unwrap().names(), ["b", "a", "c`d"]);
}

#[test]
fn says_what_is_wrong() {
    for (text, advice) in [
        ("", "expected a name or a number at the end"),
        ("Unit Price * 2", "at `Price * 2` (a name with spaces or signs goes in backticks)"),
        ("金额(元)", "goes in backticks"),
        ("colaesce(a, 0)", "did you mean `coalesce`?"),
        ("(a + b", "expected `)`"),
        ("`a", "not closed"),
        (&"(".repeat(100_000), "nested at most 32"),
        (&"a + ".repeat(100_000), "at most 200 parts"),
    ] {
        let problem = text.parse::<Expression>().unwrap_err().0;
        assert!(problem.contains(advice), "{problem}");
    }
}

fn any_expression() -> impl Strategy<Value = String> {
    "[a-c]|[0-9]\\.[0-9]|`[ é(]{1,2}(``)?`".prop_recursive(5, 30, 2, |part| {
        let forms = ["A + B", "A - B", "A*B", "A / B", "(A)", "-A", "abs(A)", "coalesce(A, B)"];
        (prop::sample::select(forms.to_vec()), part.clone(), part)
            .prop_map(|(form, first, second)| form.replace('A', &first).replace('B', &second))
    })
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn reads_back_as_it_prints(text in any_expression()) {
        let expression: Expression = text.parse().unwrap();
        prop_assert_eq!(expression.to_string().parse(), Ok(expression));
    }
}
