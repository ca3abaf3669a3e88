# For the pods that use the S3 bucket: intake, and workspace for backups.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chancery-storage
  # For IRSA. EKS Pod Identity needs only an association with this account.
  # annotations: { eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/chancery" }
automountServiceAccountToken: false
