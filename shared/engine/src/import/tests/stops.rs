use super::*;

#[tokio::test]
async fn row_numbers_as_ids_stop() {
    let books = Books::new().await;
    let numbered = |date: &str, rows: u32| {
        WITH_IDS.to_owned() + &(1..=rows).map(|row| format!("payment,{row},{date},1\n")).collect::<String>()
    };
    books.import(&plain(), &numbered("2026-06-10", 10)).await;
    let words = ["10 of the 10 ids", "--id-column", "--yes"];
    books.assert_refused(&plain(), &[&numbered("2026-06-11", 12)], Kind::Conflict, &words).await;
    assert_eq!(books.import(&plain(), &numbered("2026-06-11", 9)).await.counts.corrected, 9);
    assert_eq!(
        books
            .import(&ImportRequest { yes: true, ..plain() }, &numbered("2026-06-12", 10))
            .await
            .counts
            .corrected,
        10
    );
}

#[tokio::test]
async fn an_edited_export_without_ids_stops_until_told_to_replace_or_append() {
    let (original, edited) = (without_ids("08=1 09=20 10=300"), without_ids("08=1 09=50 10=300"));
    for (request, sum) in
        [(ImportRequest { replace: true, ..plain() }, 351), (ImportRequest { append: true, ..plain() }, 371)]
    {
        let books = Books::new().await;
        books.import(&plain(), &original).await;
        books
            .assert_refused(&plain(), &[&edited], Kind::Conflict, &["lacks 1 row", "--replace", "--append"])
            .await;
        let receipt = books.import(&request, &edited).await;
        assert_eq!((books.sum().await, receipt.counts.removed), (sum, u64::from(request.replace)));
        books.undo(&receipt).await;
        assert_eq!(books.sum().await, 321);
    }
}

#[tokio::test]
async fn replacing_spares_other_feeds_and_other_times_and_what_it_removed_can_come_back() {
    let books = Books::new().await;
    books.import(&plain(), &without_ids("07=1 09=20 11=300")).await;
    books.import(&in_feed("other"), &without_ids("09=4000")).await;
    let replace = ImportRequest { replace: true, ..plain() };
    books.import(&replace, &without_ids("08=50000 10=600000")).await;
    assert_eq!(books.sum().await, 654_301);
    books.import(&replace, &without_ids("07=1 09=20 11=300")).await;
    assert_eq!(books.sum().await, 4321);
}

#[tokio::test]
async fn the_same_rows_with_and_without_ids_stop() {
    let files = [with_ids("a=5"), without_ids("12=5")];
    for first in 0..2 {
        let books = Books::new().await;
        books.import(&plain(), &files[first]).await;
        books.assert_refused(&plain(), &[&files[1 - first]], Kind::Conflict, &["--replace"]).await;
    }
}

#[tokio::test]
async fn a_file_of_another_type_or_beside_sent_events_does_not_stop() {
    let books = Books::new().await;
    books.send(&[payment("sent", 1)]).await;
    books.import(&plain(), &without_ids("09=20 13=300")).await;
    books.import(&plain(), &without_ids("08=4000 14=50000").replace("payment", "refund")).await;
    assert_eq!(books.sum().await, 54_321);
}

#[tokio::test]
async fn an_older_export_does_not_undo_corrections() {
    let books = Books::new().await;
    let old = with_ids("a=100 b=2");
    books.import(&plain(), &old).await;
    books.send(&[payment("a", 80)]).await;
    books.assert_refused(&plain(), &[&old], Kind::Conflict, &["1 row would bring back", "--yes"]).await;
    books.import(&ImportRequest { yes: true, ..plain() }, &old).await;
    assert_eq!(books.sum().await, 102);
}

#[tokio::test]
async fn rows_that_are_there_under_another_feed_stop() {
    for file in [with_ids("a=1 b=2"), without_ids("09=1 10=2")] {
        let books = Books::new().await;
        books.import(&plain(), &file).await;
        books.assert_refused(&in_feed("shop"), &[&file], Kind::Conflict, &["another feed", "--append"]).await;
        books.import(&ImportRequest { append: true, ..in_feed("shop") }, &file).await;
        assert_eq!(books.sum().await, 6);
    }
}

#[tokio::test]
async fn a_file_that_no_metric_matches_stops() {
    let books = Books::new().await;
    books.apply("metrics.orders = { event = 'sale', aggregate = 'count' }").await;
    books
        .assert_refused(
            &plain(),
            &[&with_ids("a=1")],
            Kind::Conflict,
            &["no metric matches", "--type", "--yes"],
        )
        .await;
    assert_eq!(books.import(&ImportRequest { yes: true, ..plain() }, &with_ids("a=1")).await.counts.added, 1);
}

#[tokio::test]
async fn the_files_of_one_import_do_not_replace_each_other() {
    let books = Books::new().await;
    books.import(&plain(), &without_ids("10=100 11=9000")).await;
    let parts = [without_ids("10=100 12=1"), without_ids("09=7 13=5")];
    let receipt =
        books.try_import(&ImportRequest { replace: true, ..plain() }, &[&parts[0], &parts[1]]).await;
    assert_eq!((receipt.unwrap().counts.removed, books.sum().await), (1, 113));
}

#[tokio::test]
async fn a_replacing_file_stays_whole_when_the_one_that_it_replaced_is_undone() {
    let books = Books::new().await;
    let first = books.import(&plain(), &without_ids("10=100 11=10 12=1")).await;
    let second =
        books.import(&ImportRequest { replace: true, ..plain() }, &without_ids("10=100 11=15 12=1")).await;
    books.undo(&first).await;
    assert_eq!(books.sum().await, 116);
    let undone = books.engine.imports(&books.tenant, None).await.unwrap().items.remove(1).undone.unwrap();
    assert_eq!(Some(undone.repeated_by[0].to_string()), second.import);
}

#[tokio::test]
async fn a_removed_event_comes_back_at_any_version() {
    let books = Books::new().await;
    books.send(&[payment("a", 1), payment("b", 10).with("event_version", 5)]).await;
    books.import(&ImportRequest { replace: true, ..plain() }, &with_ids("a=1")).await;
    assert_eq!(books.sum().await, 1);
    assert_eq!(books.import(&plain(), &with_ids("b=20")).await.counts.added, 1);
    assert_eq!(books.sum().await, 21);
}

#[tokio::test]
async fn one_event_with_an_id_under_another_feed_stops() {
    let books = Books::new().await;
    books.import(&plain(), &with_ids("a=1")).await;
    books
        .assert_refused(&in_feed("shop"), &[&with_ids("a=1 b=2 c=3")], Kind::Conflict, &["1 of its 3 rows"])
        .await;
}
