<!-- The embedded engine's configuration. Its defaults wake it hundreds of times a second. -->
<clickhouse>
    <memory_worker_period_ms>1000</memory_worker_period_ms>

    <!-- Each table looks for parts to merge, ever more rarely. An insert wakes it at once. -->
    <background_processing_pool_thread_sleep_seconds_if_nothing_to_do>0.2</background_processing_pool_thread_sleep_seconds_if_nothing_to_do>
    <background_processing_pool_task_sleep_seconds_when_no_work_multiplier>4</background_processing_pool_task_sleep_seconds_when_no_work_multiplier>
    <background_processing_pool_task_sleep_seconds_when_no_work_max>120</background_processing_pool_task_sleep_seconds_when_no_work_max>

    <!-- Each also looks for streaming queries, which vqmon never makes. -->
    <background_streaming_processing_pool_thread_sleep_seconds_if_nothing_to_do>600</background_streaming_processing_pool_thread_sleep_seconds_if_nothing_to_do>

    <!-- A small part as one file, not thirteen: a small insert writes a quarter as much. -->
    <merge_tree>
        <min_bytes_for_full_part_storage>1048576</min_bytes_for_full_part_storage>

        <!-- However many parts are broken, it detaches them and opens. vqmon reports them. -->
        <max_suspicious_broken_parts>1000000000</max_suspicious_broken_parts>
        <max_suspicious_broken_parts_bytes>1000000000000000</max_suspicious_broken_parts_bytes>
    </merge_tree>
</clickhouse>
