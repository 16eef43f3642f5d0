use std::collections::HashSet;

use daybook_model::{Decimal, NotDecimal, Overflow};
use proptest::prelude::*;
use rust_decimal::RoundingStrategy;

fn number(text: &str) -> Decimal {
    text.parse().unwrap()
}

#[test]
fn reads_numbers_exactly_and_keeps_their_scale() {
    for (written, read) in [
        ("19.90", "19.90"),
        ("+007", "7"),
        ("-0.00", "0.00"),
        ("-.5", "-0.5"),
        ("5.", "5"),
        ("9999999999999999999", "9999999999999999999"),
        ("-99999999999999999999.99999999", "-99999999999999999999.99999999"),
        ("1.5E3", "1500"),
        ("1.250e+2", "125.0"),
        ("-25e-4", "-0.0025"),
        ("1e20", "100000000000000000000"),
    ] {
        assert_eq!(number(written).to_string(), read);
    }
}

#[test]
fn refuses_what_is_not_a_number_or_would_be_rounded() {
    for text in ["", "-", ".", "1.2.3", "1,5", "1_000", " 1", "--1", "1e", "e1", "1e-+1", "1_0e1", "NaN", "٣"]
    {
        assert_eq!(Decimal::parse(text), Err(NotDecimal::Malformed), "{text}");
    }
    let too_precise = format!("1.{}e1", "3".repeat(30));
    for text in
        [&"9".repeat(39), &format!("0.{}1", "0".repeat(38)), &too_precise, "1e99", "1e-99", "1e99999999999"]
    {
        assert_eq!(Decimal::parse(text), Err(NotDecimal::TooLong), "{text}");
    }
}

#[test]
fn sums_lose_no_cent() {
    let ten_dimes = [number("0.10"); 10].into_iter().try_fold(Decimal::ZERO, Decimal::checked_add);
    assert_eq!(ten_dimes.unwrap().to_string(), "1.00");
    assert_eq!(
        number("90071992547409.93").checked_add(number("0.01")).unwrap().to_string(),
        "90071992547409.94"
    );
    let largest = number("99999999999999999999.99999999");
    let sum = [largest; 100].into_iter().try_fold(Decimal::ZERO, Decimal::checked_add);
    assert_eq!(sum.unwrap().to_string(), "9999999999999999999999.99999900");
}

#[test]
fn overflow_is_an_error() {
    let largest = Decimal::new(i128::MAX, 0);
    assert_eq!(largest.checked_add(Decimal::ONE), Err(Overflow));
    assert_eq!(largest.checked_add(number("0.0")), Err(Overflow));
    assert_eq!(largest.checked_mul(number("2")), Err(Overflow));
    assert_eq!(largest.div_rounded(number("0.5"), 0), Err(Overflow));
    assert_eq!(Decimal::new(i128::MIN, 0).checked_abs(), Err(Overflow));
    assert_eq!(Decimal::new(1, 20).checked_mul(Decimal::new(1, 20)), Err(Overflow));
}

#[test]
fn wide_products_and_quotients_are_exact_where_the_result_fits() {
    let largest = number("99999999999999999999.99999999");
    assert_eq!(
        largest.checked_mul(number("1000.00000000")).unwrap().to_string(),
        "99999999999999999999999.99999"
    );
    assert_eq!(largest.div_rounded(largest, 18).unwrap().unwrap().to_string(), "1.000000000000000000");
}

#[test]
fn division_rounds_halves_away_from_zero() {
    for (dividend, divisor, decimals, quotient) in [
        ("1", "8", 2, "0.13"),
        ("-1", "8", 2, "-0.13"),
        ("5", "-2", 0, "-3"),
        ("2", "10", 6, "0.200000"),
        ("-0.004", "1", 2, "0.00"),
    ] {
        assert_eq!(
            number(dividend).div_rounded(number(divisor), decimals).unwrap().unwrap().to_string(),
            quotient
        );
    }
    assert_eq!(Decimal::ONE.div_rounded(number("0.00"), 2), Ok(None));
}

#[test]
fn compares_by_value_at_any_scale() {
    assert_eq!(HashSet::from([number("19.9"), number("19.90")]).len(), 1);
    let ascending =
        [Decimal::new(i128::MIN, 0), Decimal::new(-1, 38), Decimal::new(i128::MAX, 38), number("2")];
    assert!(ascending.windows(2).all(|pair| pair[0].cmp(&pair[1]).is_lt() && pair[1].cmp(&pair[0]).is_gt()));
}

#[test]
fn travels_in_json_as_a_string_and_never_as_a_float() {
    assert_eq!(serde_json::to_string(&number("30.50")).unwrap(), r#""30.50""#);
    assert_eq!(serde_json::from_str::<Decimal>("-3").unwrap(), number("-3"));
    assert!(serde_json::from_str::<Decimal>("0.1").unwrap_err().to_string().contains("in quotes"));
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn agrees_with_rust_decimal(left in "-?[0-9]{1,8}(\\.[0-9]{1,4})?", right in "-?[0-9]{1,8}(\\.[0-9]{1,4})?", places in 0..7u8) {
        let oracle = |text: &str| rust_decimal::Decimal::from_str_exact(text).unwrap();
        let (ours, theirs) = ((number(&left), number(&right)), (oracle(&left), oracle(&right)));
        prop_assert_eq!(ours.0.checked_add(ours.1), Ok((theirs.0 + theirs.1).into()));
        prop_assert_eq!(ours.0.checked_sub(ours.1), Ok((theirs.0 - theirs.1).into()));
        prop_assert_eq!(ours.0.checked_mul(ours.1), Ok((theirs.0 * theirs.1).into()));
        prop_assert_eq!(ours.0.cmp(&ours.1), theirs.0.cmp(&theirs.1));
        let rounded = |exact: rust_decimal::Decimal| exact.round_dp_with_strategy(places.into(), RoundingStrategy::MidpointAwayFromZero).into();
        prop_assert_eq!(ours.0.div_rounded(ours.1, places), Ok(theirs.0.checked_div(theirs.1).map(rounded)));
    }

    #[test]
    fn reads_back_what_it_prints(units: i128, shift in 0..127, scale in 0..=Decimal::SCALE_MAX) {
        let read = number(&Decimal::new(units >> shift, scale).to_string());
        prop_assert_eq!((read.units, read.scale), (units >> shift, scale));
    }

    #[test]
    fn an_exponent_moves_the_point_or_is_refused(mantissa in "[+-]?[0-9]{0,20}\\.[0-9]{1,12}", exponent in -35..35i8) {
        let power = if exponent < 0 { Decimal::new(1, exponent.unsigned_abs()) } else { Decimal::new(10i128.pow(exponent as u32), 0) };
        match Decimal::parse(format!("{mantissa}e{exponent}")) {
            Ok(read) => prop_assert_eq!(Ok(read), number(&mantissa).checked_mul(power)),
            Err(problem) => prop_assert_eq!(problem, NotDecimal::TooLong),
        }
    }
}
