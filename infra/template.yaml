AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Daybook, official reports and live statistics for every tenant

Parameters:
  Architecture:
    Description: What the functions were built for.
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  AlarmEmail:
    Description: An address to subscribe to the alarms, or nothing.
    Type: String
    Default: ""
  DatabaseSecrets:
    Description: The ARNs, with commas between them, of the secrets that hold databases' connection strings.
    Type: String
    Default: ""
  DatabaseSubnets:
    Description: For a private database, the subnets from which the poster pulls, with commas between them.
    Type: String
    Default: ""
  DatabaseSecurityGroups:
    Description: The poster's security groups in those subnets. Give both or neither.
    Type: String
    Default: ""
  LogRetentionDays:
    Type: Number
    Default: 30
  RequestsPerMinute:
    Description: The most API requests that one tenant may make.
    Type: Number
    Default: 30000
    MinValue: 1
  WorkerMemory:
    Description: Megabytes for the poster, shard and aggregator functions. New accounts allow 3008.
    Type: Number
    Default: 3008
    MinValue: 2048
    MaxValue: 10240
  Capacity:
    Description: How many functions may work on each queue at once.
    Type: String
    Default: standard
    AllowedValues: [small, standard, large]
  TableSuffix:
    Description: To work on a restored table, what its name adds to that of the stack's own.
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9_.-]*"
  # docs/notices.md explains these.
  SmtpUrl:
    Description: The mail server for notices, as in smtp://email-smtp.eu-west-1.amazonaws.com, or nothing.
    Type: String
    Default: ""
  SmtpUser: {Type: String, Default: ""}
  SmtpPassword: {Type: String, Default: "", NoEcho: true}
  MailFrom: {Type: String, Default: ""}
  PublicUrl:
    Description: Where the links in notices lead, if not to the stack's own URL.
    Type: String
    Default: ""
  WebhookNetworks:
    Description: What tenants' webhooks may reach.
    Type: String
    Default: public

Mappings:
  Concurrency:
    small: {Posting: 2, Today: 2, History: 2, Runs: 2, Notices: 2}
    standard: {Posting: 50, Today: 200, History: 20, Runs: 100, Notices: 10}
    large: {Posting: 500, Today: 1000, History: 200, Runs: 1000, Notices: 100}

Conditions:
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasPublicUrl: !Not [!Equals [!Ref PublicUrl, ""]]
  HasDatabaseSecrets: !Not [!Equals [!Ref DatabaseSecrets, ""]]
  HasDatabaseSubnets: !And
    - !Not [!Equals [!Ref DatabaseSubnets, ""]]
    - !Not [!Equals [!Ref DatabaseSecurityGroups, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    # One group, so that one search follows a run through every function.
    LoggingConfig: {LogFormat: JSON, LogGroup: !Ref Logs}
    Environment:
      Variables:
        DAYBOOK_BUCKET: !Ref Bucket
        DAYBOOK_TABLE: !Sub ${Table}${TableSuffix}
        DAYBOOK_QUEUE_URL_PREFIX: !Sub https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/${AWS::StackName}-

Resources:
  # Data. It outlives the stack.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: due_partition, AttributeType: "N"}
        - {AttributeName: due_at, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - {AttributeName: due_partition, KeyType: HASH}
            - {AttributeName: due_at, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [due_work]}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      # A table restored to any of its last 35 days needs the objects that were deleted since.
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 35}
            ExpiredObjectDeleteMarker: true
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}
      # The console follows signed links.
      CorsConfiguration:
        CorsRules:
          - AllowedOrigins: !If
              - HasPublicUrl
              - [!GetAtt HttpApi.ApiEndpoint, !Ref PublicUrl]
              - [!GetAtt HttpApi.ApiEndpoint]
            AllowedMethods: [GET, PUT]
            AllowedHeaders: ["*"]

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}
          - Sid: OnlyCreate
            Effect: Deny
            Principal: "*"
            Action: s3:PutObject
            Resource: !Sub ${Bucket.Arn}/*
            Condition: {"Null": {s3:if-none-match: "true"}, Bool: {s3:ObjectCreationOperation: "true"}}

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: !Ref LogRetentionDays}

  # One queue for each lane. A message stays hidden for six times its function's timeout, as AWS
  # advises. Work does not wait that long: the tick sends a new message.

  PostingQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-posting
      VisibilityTimeout: 3600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt PostingDeadLetters.Arn, maxReceiveCount: 5}
  PostingDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600}

  TodayQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-today
      VisibilityTimeout: 1800
      RedrivePolicy: {deadLetterTargetArn: !GetAtt TodayDeadLetters.Arn, maxReceiveCount: 5}
  TodayDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600}

  HistoryQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-history
      VisibilityTimeout: 1800
      RedrivePolicy: {deadLetterTargetArn: !GetAtt HistoryDeadLetters.Arn, maxReceiveCount: 5}
  HistoryDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600}

  RunsQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-runs
      VisibilityTimeout: 3600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt RunsDeadLetters.Arn, maxReceiveCount: 5}
  RunsDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600}

  NoticesQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-notices
      VisibilityTimeout: 360
      RedrivePolicy: {deadLetterTargetArn: !GetAtt NoticesDeadLetters.Arn, maxReceiveCount: 5}
  NoticesDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600}

  SchedulerDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600}

  # Functions.

  Scheduler:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/scheduler
      Role: !GetAtt SchedulerRole.Arn
      # A whole processor, since one tick must wake all that is due. An idle one is over too soon to cost much.
      MemorySize: 1769
      Timeout: 55
      # The next tick does whatever this one left.
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 60
        MaximumRetryAttempts: 0
        DestinationConfig: {OnFailure: {Type: SQS, Destination: !GetAtt SchedulerDeadLetters.Arn}}

  Tick:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: rate(1 minute)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !GetAtt Scheduler.Arn
        RoleArn: !GetAtt TickRole.Arn
        Input: '{"do": "tick"}'
        RetryPolicy: {MaximumEventAgeInSeconds: 60, MaximumRetryAttempts: 2}
        DeadLetterConfig: {Arn: !GetAtt SchedulerDeadLetters.Arn}

  Poster:
    Type: AWS::Serverless::Function
    # DependsOn takes no condition, and a reference does the same.
    Metadata:
      WaitsFor: !If [HasDatabaseSubnets, !Ref JoinSubnets, ""]
    Properties:
      CodeUri: ../target/lambda/poster
      Role: !GetAtt PosterRole.Arn
      VpcConfig: !If
        - HasDatabaseSubnets
        - SubnetIds: !Split [",", !Ref DatabaseSubnets]
          SecurityGroupIds: !Split [",", !Ref DatabaseSecurityGroups]
        - !Ref AWS::NoValue
      MemorySize: !Ref WorkerMemory
      Timeout: 600
      Events:
        Posting:
          Type: SQS
          Properties:
            Queue: !GetAtt PostingQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Concurrency, !Ref Capacity, Posting]}

  Shard:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/shard
      Role: !GetAtt ShardRole.Arn
      MemorySize: !Ref WorkerMemory
      Timeout: 300
      Events:
        Today:
          Type: SQS
          Properties:
            Queue: !GetAtt TodayQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Concurrency, !Ref Capacity, Today]}
        History:
          Type: SQS
          Properties:
            Queue: !GetAtt HistoryQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Concurrency, !Ref Capacity, History]}

  Aggregator:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/aggregator
      Role: !GetAtt AggregatorRole.Arn
      MemorySize: !Ref WorkerMemory
      Timeout: 600
      Events:
        Runs:
          Type: SQS
          Properties:
            Queue: !GetAtt RunsQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Concurrency, !Ref Capacity, Runs]}

  Notifier:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/notifier
      Role: !GetAtt NotifierRole.Arn
      MemorySize: 512
      Timeout: 60
      Environment:
        Variables:
          DAYBOOK_SMTP_URL: !Ref SmtpUrl
          DAYBOOK_SMTP_USER: !Ref SmtpUser
          DAYBOOK_SMTP_PASSWORD: !Ref SmtpPassword
          DAYBOOK_MAIL_FROM: !Ref MailFrom
          DAYBOOK_PUBLIC_URL: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt HttpApi.ApiEndpoint]
          DAYBOOK_WEBHOOK_NETWORKS: !Ref WebhookNetworks
      Events:
        Notices:
          Type: SQS
          Properties:
            Queue: !GetAtt NoticesQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Concurrency, !Ref Capacity, Notices]}

  NoticesTopic:
    Type: AWS::SNS::Topic
    Properties: {TopicName: !Sub "${AWS::StackName}-notices"}

  Api:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../target/lambda/api
      Role: !GetAtt ApiRole.Arn
      MemorySize: 1769
      # The gateway gives up at 30.
      Timeout: 29
      Environment:
        Variables: {DAYBOOK_REQUESTS_PER_MINUTE: !Ref RequestsPerMinute}

  # The HTTP API passes everything to one router, which checks keys itself. It is spelt out because
  # ministack makes no routes from SAM's shorthand.

  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties: {Name: !Ref AWS::StackName, ProtocolType: HTTP}
  HttpIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt Api.Arn
      PayloadFormatVersion: "2.0"
  HttpRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties: {ApiId: !Ref HttpApi, RouteKey: $default, Target: !Sub "integrations/${HttpIntegration}"}
  HttpStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties: {ApiId: !Ref HttpApi, StageName: $default, AutoDeploy: true}
  HttpPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref Api
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

  # What the roles are made of. IAM checks a transaction member by member.

  WriteLogs:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}]
  ReadAndPutItems:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:ConditionCheckItem]
            Resource: !Sub "${Table.Arn}${TableSuffix}"
  DeleteItems:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:DeleteItem, dynamodb:BatchWriteItem]
            Resource: !Sub "${Table.Arn}${TableSuffix}"
  ReadIndex:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: dynamodb:Query, Resource: !Sub "${Table.Arn}${TableSuffix}/index/due"}]
  ReadObjects:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/*"}
          # Without this, a missing key is a 403.
          - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
  CreateObjects:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/*"}]
  WakeWorkers:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # AWS authorises a batch as SendMessage, and ministack by its own name.
          - Effect: Allow
            Action: [sqs:SendMessage, sqs:SendMessageBatch]
            Resource:
              - !GetAtt PostingQueue.Arn
              - !GetAtt TodayQueue.Arn
              - !GetAtt HistoryQueue.Arn
              - !GetAtt RunsQueue.Arn
              - !GetAtt NoticesQueue.Arn

  # Roles.

  TickRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: scheduler.amazonaws.com}
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Scheduler.Arn}
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt SchedulerDeadLetters.Arn}

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref WriteLogs
        - !Ref ReadAndPutItems
        - !Ref ReadIndex
        - !Ref WakeWorkers
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt SchedulerDeadLetters.Arn}

  PosterRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref WriteLogs
        - !Ref ReadAndPutItems
        - !Ref DeleteItems
        - !Ref ReadObjects
        - !Ref CreateObjects
        - !Ref WakeWorkers
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: [!GetAtt PostingQueue.Arn]
              - {Effect: Allow, Action: s3:DeleteObject, Resource: !Sub "${Bucket.Arn}/*"}

  ReadDatabaseSecrets:
    Type: AWS::IAM::Policy
    Condition: HasDatabaseSecrets
    Properties:
      PolicyName: secrets
      Roles: [!Ref PosterRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: secretsmanager:GetSecretValue, Resource: !Split [",", !Ref DatabaseSecrets]}
  JoinSubnets:
    Type: AWS::IAM::Policy
    Condition: HasDatabaseSubnets
    Properties:
      PolicyName: subnets
      Roles: [!Ref PosterRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Lambda requires these on every resource.
          - Effect: Allow
            Action:
              - ec2:CreateNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:DeleteNetworkInterface
              - ec2:AssignPrivateIpAddresses
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"

  ShardRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref WriteLogs
        - !Ref ReadAndPutItems
        - !Ref ReadObjects
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: [!GetAtt TodayQueue.Arn, !GetAtt HistoryQueue.Arn]
              - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/t/*/staged/*"}
              # A shard that fails its run has news.
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:SendMessageBatch]
                Resource: [!GetAtt RunsQueue.Arn, !GetAtt NoticesQueue.Arn]

  AggregatorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref WriteLogs
        - !Ref ReadAndPutItems
        - !Ref DeleteItems
        - !Ref ReadObjects
        - !Ref CreateObjects
        - !Ref WakeWorkers
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: [!GetAtt RunsQueue.Arn]

  NotifierRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref WriteLogs
        - !Ref ReadAndPutItems
        - !Ref DeleteItems
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: [!GetAtt NoticesQueue.Arn]
              - {Effect: Allow, Action: [sqs:SendMessage, sqs:SendMessageBatch], Resource: !GetAtt NoticesQueue.Arn}
              - {Effect: Allow, Action: sns:Publish, Resource: !Sub "${NoticesTopic}*"}

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Ref WriteLogs
        - !Ref ReadAndPutItems
        - !Ref DeleteItems
        - !Ref ReadIndex
        - !Ref ReadObjects
        - !Ref CreateObjects
        - !Ref WakeWorkers

  # Alarms.

  Alarms:
    Type: AWS::SNS::Topic
  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref Alarms, Protocol: email, Endpoint: !Ref AlarmEmail}

  SilentSchedulerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "No tick has finished for ten minutes, so no report is being started.",
      Namespace: Daybook, MetricName: OldestDueSeconds, Statistic: SampleCount,
      Dimensions: [{Name: Function, Value: !Ref Scheduler}],
      ComparisonOperator: LessThanThreshold, Threshold: 1, Period: 300, EvaluationPeriods: 2,
      TreatMissingData: breaching, AlarmActions: [!Ref Alarms]}

  LateReportsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A report is past its due time. `daybook status` names it.",
      Namespace: Daybook, MetricName: LateReports, Statistic: Maximum,
      Dimensions: [{Name: Function, Value: !Ref Scheduler}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  FailedRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A run has failed. `daybook status` gives the cause.",
      Namespace: Daybook, MetricName: FailedRuns, Statistic: Maximum,
      Dimensions: [{Name: Function, Value: !Ref Scheduler}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  OldestShardAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A shard has been unfinished for half an hour. `daybook status` names it.",
      Namespace: Daybook, MetricName: OldestUnfinishedShardSeconds, Statistic: Maximum,
      Dimensions: [{Name: Function, Value: !Ref Scheduler}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 1800, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "The API has been failing requests for ten minutes.",
      Namespace: AWS/ApiGateway, MetricName: 5xx, Statistic: Sum,
      Dimensions: [{Name: ApiId, Value: !Ref HttpApi}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 2,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  LoopDetectionAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "Lambda dropped an invocation, in this account and region, as part of a loop.",
      Namespace: AWS/Lambda, MetricName: RecursiveInvocationsDropped, Statistic: Sum,
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  PostingDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A message of the posting queue kept failing. The logs give the cause.",
      Namespace: AWS/SQS, MetricName: ApproximateNumberOfMessagesVisible, Statistic: Maximum,
      Dimensions: [{Name: QueueName, Value: !GetAtt PostingDeadLetters.QueueName}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  TodayDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A message of the today queue kept failing. The logs give the cause.",
      Namespace: AWS/SQS, MetricName: ApproximateNumberOfMessagesVisible, Statistic: Maximum,
      Dimensions: [{Name: QueueName, Value: !GetAtt TodayDeadLetters.QueueName}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  HistoryDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A message of the history queue kept failing. The logs give the cause.",
      Namespace: AWS/SQS, MetricName: ApproximateNumberOfMessagesVisible, Statistic: Maximum,
      Dimensions: [{Name: QueueName, Value: !GetAtt HistoryDeadLetters.QueueName}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  RunsDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A message of the runs queue kept failing. The logs give the cause.",
      Namespace: AWS/SQS, MetricName: ApproximateNumberOfMessagesVisible, Statistic: Maximum,
      Dimensions: [{Name: QueueName, Value: !GetAtt RunsDeadLetters.QueueName}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  NoticesDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A message of the notices queue kept failing. The logs give the cause.",
      Namespace: AWS/SQS, MetricName: ApproximateNumberOfMessagesVisible, Statistic: Maximum,
      Dimensions: [{Name: QueueName, Value: !GetAtt NoticesDeadLetters.QueueName}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

  SchedulerDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties: {
      AlarmDescription: "A tick failed. The logs give the cause.",
      Namespace: AWS/SQS, MetricName: ApproximateNumberOfMessagesVisible, Statistic: Maximum,
      Dimensions: [{Name: QueueName, Value: !GetAtt SchedulerDeadLetters.QueueName}],
      ComparisonOperator: GreaterThanThreshold, Threshold: 0, Period: 300, EvaluationPeriods: 1,
      TreatMissingData: notBreaching, AlarmActions: [!Ref Alarms]}

Outputs:
  Url: {Value: !GetAtt HttpApi.ApiEndpoint}
  Scheduler: {Value: !Ref Scheduler}
  Bucket: {Value: !Ref Bucket}
  Table: {Value: !Sub "${Table}${TableSuffix}"}
  Logs: {Value: !Ref Logs}
  Alarms: {Value: !Ref Alarms}
  NoticesTopic: {Value: !Ref NoticesTopic}
