//! The conformance suite, on the emulator that `tests/run` starts.

use std::{assert_matches, sync::Arc, time::Duration};

use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType, ScalarAttributeType,
};
use daybook_aws::{Resources, SdkConfig};
use daybook_storage::{Lane, LinkPurpose, SystemClock, conformance::Subject, conformance_tests};

enum Service {
    Objects,
    Table,
    Queue,
}

/// Creates one service's resources under a new name. LocalStack without Docker has no DynamoDB.
async fn subject(service: Service) -> (Subject, ()) {
    let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    assert!(endpoint.starts_with("http://127.0.0.1:"), "no emulator on loopback: run tests/run");
    let configuration = daybook_aws::configuration_from_environment().unwrap();
    let name = format!("conformance-{:x}", fastrand::u64(..));
    let mut resources =
        Resources { bucket: name.clone(), table: name.clone(), queue_url_prefix: String::new() };
    match service {
        Service::Objects => {
            drop(aws_sdk_s3::Client::new(&configuration).create_bucket().bucket(name).send().await.unwrap())
        }
        Service::Table => create_table(&configuration, &name).await,
        Service::Queue => {
            let client = aws_sdk_sqs::Client::new(&configuration);
            for lane in Lane::ALL {
                let created =
                    client.create_queue().queue_name(format!("{name}-{}", lane.name())).send().await;
                resources.queue_url_prefix =
                    created.unwrap().queue_url.unwrap().strip_suffix(lane.name()).unwrap().into();
            }
        }
    }
    let clock = Arc::new(SystemClock::default());
    (Subject { storage: daybook_aws::storage(&configuration, resources, clock.clone()), clock }, ())
}

async fn create_table(configuration: &SdkConfig, name: &str) {
    let keys = |partition, sort| {
        let key =
            |(name, kind)| KeySchemaElement::builder().attribute_name(name).key_type(kind).build().unwrap();
        Some([(partition, KeyType::Hash), (sort, KeyType::Range)].map(key).into())
    };
    let attributes =
        [("pk", "S"), ("sk", "S"), ("due_partition", "N"), ("due_at", "N")].map(|(name, kind)| {
            AttributeDefinition::builder()
                .attribute_name(name)
                .attribute_type(ScalarAttributeType::from(kind))
                .build()
                .unwrap()
        });
    let projection =
        Projection::builder().projection_type(ProjectionType::Include).non_key_attributes("due_work");
    let index =
        GlobalSecondaryIndex::builder().index_name("due").set_key_schema(keys("due_partition", "due_at"));
    let create = (aws_sdk_dynamodb::Client::new(configuration).create_table().table_name(name))
        .billing_mode(BillingMode::PayPerRequest)
        .set_attribute_definitions(Some(attributes.into()))
        .set_key_schema(keys("pk", "sk"))
        .global_secondary_indexes(index.projection(projection.build()).build().unwrap());
    create.send().await.unwrap();
}

mod table {
    use super::*;

    conformance_tests!(subject(Service::Table), table);
}

mod queue {
    use super::*;

    conformance_tests!(subject(Service::Queue), queue);
}

mod objects {
    use super::*;

    conformance_tests!(subject(Service::Objects), objects);

    #[tokio::test]
    async fn links_upload_once_and_download_under_a_name() {
        let objects = subject(Service::Objects).await.0.storage.objects;
        let link = async |purpose| {
            objects.link("links/六月 1.csv", purpose, Duration::from_mins(5)).await.unwrap().unwrap()
        };

        let upload = link(LinkPurpose::Upload).await;
        let put = |body| {
            upload
                .headers
                .iter()
                .fold(ureq::put(&upload.url), |put, (name, value)| put.header(name, value))
                .send(body)
        };
        put("first").unwrap();
        assert_matches!(put("second"), Err(ureq::Error::StatusCode(412)));

        let disposition = "attachment; filename=\"a.csv\"; filename*=UTF-8''%E5%85%AD.csv";
        let download = link(LinkPurpose::Download {
            content_disposition: disposition.into(),
            content_type: "text/csv".into(),
        })
        .await;
        assert_eq!(download.headers, [], "a browser must be able to follow it");
        let mut reply = ureq::get(&download.url).call().unwrap();
        assert_eq!(reply.headers()["content-disposition"], disposition);
        assert_eq!(reply.body_mut().read_to_string().unwrap(), "first");
    }
}
