"""Sets up two scenarios, and prints their figures beside those of base. Every step is safe to repeat."""

import json
import sys

import grpc
from google.protobuf.duration_pb2 import Duration
from watchpot.v1.change_pb2 import ChangeRequest, Edit, SetParams
from watchpot.v1.change_pb2_grpc import ChangeServiceStub
from watchpot.v1.instance_pb2 import Selection
from watchpot.v1.scenario_pb2 import CompareScenariosRequest, CreateScenarioRequest
from watchpot.v1.scenario_pb2_grpc import ScenarioServiceStub
from watchpot.v1.subscription_pb2 import WaitRequest
from watchpot.v1.subscription_pb2_grpc import SubscriptionServiceStub

from connection import CHANNEL_OPTIONS, Server, find_server

OVERRIDES = {
    "boom": {"customers": {"growth": "0.5"}, "payroll": {"salary": "52000"}},
    "weak-dollar": {"revenue": {"eur_per_usd": "0.7", "price_usd": "1550"}},
}
SCENARIOS = ["base", *OVERRIDES]
FIGURES = ["customers", "revenue", "headcount", "payroll", "costs", "profit", "cash"]

RETRY_POLICY = {
    "retryableStatusCodes": ["UNAVAILABLE"],
    "maxAttempts": 5,
    "initialBackoff": "0.5s",
    "maxBackoff": "4s",
    "backoffMultiplier": 2,
}
RETRY_OPTION = ("grpc.service_config", json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": RETRY_POLICY}]}))


class Client:
    def __init__(self, server: Server) -> None:
        self.channel = grpc.insecure_channel(server.address, [*CHANNEL_OPTIONS, RETRY_OPTION])
        self.metadata = server.metadata

    def create_scenario(self, name: str) -> None:
        try:
            ScenarioServiceStub(self.channel).CreateScenario(CreateScenarioRequest(name=name), metadata=self.metadata)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.ALREADY_EXISTS:
                raise

    def set_overrides(self) -> int:
        """Makes all the edits as one revision, so that nothing is computed from half of them."""
        edits = [
            Edit(selection=Selection(tasks=[task], scenario=scenario), set=SetParams(params=params))
            for scenario, tasks in OVERRIDES.items()
            for task, params in tasks.items()
        ]
        return ChangeServiceStub(self.channel).Change(ChangeRequest(edits=edits), metadata=self.metadata).revision

    def wait(self, scenario: str, revision: int) -> None:
        selection = Selection(tasks=FIGURES, scenario=scenario)
        request = WaitRequest(selection=selection, revision=revision, timeout=Duration(seconds=60))
        SubscriptionServiceStub(self.channel).Wait(request, metadata=self.metadata)

    def print_figures(self) -> None:
        print(" " * 10, *(f"{scenario:>12}" for scenario in SCENARIOS))
        request = CompareScenariosRequest(scenarios=SCENARIOS, tasks=FIGURES)
        while True:
            page = ScenarioServiceStub(self.channel).CompareScenarios(request, metadata=self.metadata)
            for row in page.comparisons:
                task = row.instances[0].task
                print(f"{task:10}", *(f"{int(instance.result.outputs[task]):12,}" for instance in row.instances))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token


def main() -> None:
    client = Client(find_server())
    for scenario in OVERRIDES:
        client.create_scenario(scenario)
    revision = client.set_overrides()
    for scenario in SCENARIOS:
        client.wait(scenario, revision)
    client.print_figures()


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as error:
        sys.exit(error.details())
